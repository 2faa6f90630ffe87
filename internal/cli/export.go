package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// withHandedBack adds the Canaries that are gone, and have left a receipt. A selector finds none, since their labels went with them.
func (s *Session) withHandedBack(ctx context.Context, selection Selection, subjects []subject) ([]subject, error) {
	if len(selection.Names) > 0 || selection.Selector != "" {
		return subjects, nil
	}
	gone, err := s.receipts(ctx, s.scope(selection))
	for _, found := range gone {
		if !slices.ContainsFunc(subjects, func(known subject) bool { return known.key == found.key }) {
			subjects = append(subjects, found)
		}
	}
	return subjects, err
}

// export writes manifests that kubectl apply takes.
func (s *Session) export(ctx context.Context, subjects []subject, forecasts []*preview.Forecast, onlyNew bool) error {
	var manifests []preview.Manifest
	for _, forecast := range forecasts {
		if forecast.Verdict == preview.Blocked && forecast.Manifests == nil {
			s.note("%s/%s is left out, since it is blocked: %s", forecast.Namespace, forecast.Name, forecast.Findings[0].Message)
		}
		manifests = append(manifests, forecast.Manifests...)
	}
	for _, found := range subjects {
		if found.receipt == nil {
			continue
		}
		left, err := s.previewer().Export(ctx, found.key.Namespace, found.receipt)
		if err != nil {
			return err
		}
		if manifests = append(manifests, left...); len(left) == 0 {
			s.note("%s is left out, since its receipt lists no Service or route that exists.", found.key)
		}
	}

	for _, manifest := range manifests {
		if onlyNew && !manifest.New {
			continue
		}
		if s.Output != JSON {
			s.out.line(text("---"))
			s.out.verbatim(text("# %s", origin(manifest)))
		}
		if err := Print(s.Out, cmp.Or(s.Output, YAML), manifest.Unstructured); err != nil {
			return err
		}
	}
	return nil
}

func origin(manifest preview.Manifest) string {
	if manifest.New {
		return "New: no manifest holds " + kube.Describe(manifest.Unstructured) + "."
	}
	return "Yours: " + kube.Describe(manifest.Unstructured) + " has a manifest already. Change that one, and do not commit this copy."
}

// printNew ends a run with what now belongs to no manifest, and the command that exports it.
func (s *Session) printNew(out terminal, statuses []Status) {
	for _, status := range statuses {
		if status.Phase != v1alpha1.PhaseDone || status.Receipt == nil || len(status.Receipt.New) == 0 {
			continue
		}
		export := advice{Session: s, subject: subject{key: client.ObjectKey{Namespace: status.Namespace, Name: status.Name}}}
		export.revert("", "plan", cmp.Or(status.Receipt.Canary, status.Name), "--export", "--only-new")
		out.line()
		out.line(text("No manifest holds %s in namespace %s. To keep that in Git, commit what this prints:", strings.Join(status.Receipt.New, ", "), status.Namespace))
		out.command(export.remedies[0].Command)
	}
}
