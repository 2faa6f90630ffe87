package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/footprint"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/preview"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Remedy is one way out of a block. The first is the one to try first.
type Remedy struct {
	Command string `json:"command"`
	Effect  string `json:"effect"`
}

// advice builds commands from live objects, never from a plan's text: a tenant may write that, and an administrator will paste these.
type advice struct {
	*Session
	subject
	app      *footprint.Footprint
	remedies []Remedy
}

func (s *Session) remedies(ctx context.Context, found subject, status Status) (_ []Remedy, err error) {
	a := &advice{Session: s, subject: found}
	switch {
	case status.Reason == v1alpha1.ReasonCanaryMissing:
		a.kubectl("If no Canary of this name is coming", "delete", "revertplan", found.key.Name)
	case status.Phase == PhasePending && time.Since(status.Since) > pingPatience:
		a.command("Start the controller, or do its work from here", strings.Fields(s.Program+" run "+found.key.Name))
		if a.keepsCanary() {
			a.remedies[0].Command += " --keep-canary"
		}
	case status.Phase == v1alpha1.PhaseBlocked:
		// Unreadable routes may be the very cause of the block.
		if a.app, err = s.engine.Look(ctx, found.canary, found.plan); a.app == nil {
			return nil, err
		}
		err = a.unblock(ctx, status.Reason)
	}
	return a.remedies, err
}

func (a *advice) keepsCanary() bool { return a.canary != nil && !kube.Deleting(a.canary) }

func (a *advice) unblock(ctx context.Context, reason v1alpha1.Reason) (err error) {
	const latest, promoted = v1alpha1.RevisionAnnotation + "=latest", v1alpha1.RevisionAnnotation + "=promoted"
	app, target := a.app, a.app.TargetObject()

	switch reason {
	case v1alpha1.ReasonAutoscalerTooSmall:
		err = a.raiseMaximum(ctx)
	case v1alpha1.ReasonRevisionManaged:
		a.annotate("Best, fix the source. Or restore the promoted revision anyway, until its manager undoes that", promoted)
		a.annotate("Or ship the revision that was never promoted", latest)
	case v1alpha1.ReasonSecretChanged:
		a.annotate("If the Secret was rotated: run the target as it is", latest)
		a.annotate("If the change was a rejected release: mount a clone of the promoted copy", promoted)
	case v1alpha1.ReasonNoSafeRevision:
		a.annotate("Once the target has a good revision", latest)
	case v1alpha1.ReasonTargetNotReady:
		err = a.startTarget(ctx)
	case v1alpha1.ReasonServiceMissing:
		if target != nil {
			a.kubectl("Create the Service", "expose", resourceOf(target), "--name="+app.App().Apex, fmt.Sprintf("--port=%d", app.Plan.Spec.Port))
		}
	case v1alpha1.ReasonEndpointsNotMoved:
		a.kubectl("See which pods the Service selects", "describe", "service/"+app.App().Apex)
	case v1alpha1.ReasonRouteNotAccepted:
		for _, route := range app.Routes {
			a.kubectl("See why the provider refuses it", "describe", resourceOf(route))
		}
	case v1alpha1.ReasonPrimaryStopping:
		a.kubectl("Stop the primary's pods", "delete", "replicasets,pods", "--selector="+labels.Set(app.Pods.PrimarySelector()).String())
		return nil
	case v1alpha1.ReasonUnsupported:
		if !a.keepsCanary() {
			a.annotate("Once you have moved the traffic yourself", v1alpha1.OnTimeoutAnnotation+"=release", v1alpha1.TimeoutAnnotation+"=1s")
			return nil
		}
	case v1alpha1.ReasonTargetMissing, v1alpha1.ReasonTargetClaimed:
		a.kubectl("Remove this Canary", "delete", "canary", a.key.Name)
	default:
		a.kubectl("See what was refused, and allow it", "events", "--for=revertplan/"+a.key.Name)
	}

	if a.keepsCanary() {
		a.annotate("Or call the hand-back off", v1alpha1.HandBackAnnotation+"-")
	} else if app.Primary != nil {
		a.annotate("Or let the Canary go, and leave the primary serving without an owner", v1alpha1.PreserveAnnotation+"=true")
	}
	return err
}

func (a *advice) raiseMaximum(ctx context.Context) error {
	scaler, err := a.app.Scaler(ctx)
	if scaler != nil {
		_, field := scaler.Maximum()
		a.kubectl("Let the target run as many pods as the primary", "patch", resourceOf(scaler.Object()), "--type=merge",
			fmt.Sprintf(`--patch={"spec":{%q:%d}}`, strings.TrimPrefix(field, "spec."), a.plan.Status.PrimaryPeak))
	}
	return err
}

func (a *advice) startTarget(ctx context.Context) error {
	target := a.app.TargetObject()
	if deployment, is := target.(*appsv1.Deployment); is && deployment.Spec.Paused {
		a.kubectl("Resume the target's rollout", "rollout", "resume", resourceOf(target))
	}
	if a.canary != nil {
		forecast, err := preview.New(a.client, a.Pipeline).Foresee(ctx, a.canary, policy.Request{KeepCanary: a.keepsCanary()})
		if err != nil {
			return err
		}
		for quota, hard := range forecast.QuotasNeeded {
			patch, _ := json.Marshal(hard) // API types always encode.
			a.kubectl("Make room for both copies", "patch", "resourcequota/"+quota, "--type=merge", fmt.Sprintf(`--patch={"spec":{"hard":%s}}`, patch))
		}
	}
	if len(a.remedies) > 0 || target == nil {
		return nil
	}
	if policy.For(a.canary, a.plan, target, 0).Revision == policy.Latest {
		a.annotate("Go back to the promoted revision", v1alpha1.RevisionAnnotation+"=auto")
	}
	if a.app.Target == nil {
		a.kubectl("See why it is not ready", "describe", resourceOf(target))
	} else {
		a.kubectl("See why its pods are not ready", "describe", "pods", "--selector="+labels.Set(a.app.Pods.TargetSelector).String())
	}
	return nil
}

func (a *advice) annotate(effect string, annotations ...string) {
	holder := "canary"
	if a.canary == nil {
		holder = "revertplan"
	}
	a.kubectl(effect, append([]string{"annotate", "--overwrite", holder, a.key.Name}, annotations...)...)
}

func (a *advice) kubectl(effect string, args ...string) {
	a.command(effect, append([]string{"kubectl"}, args...))
}

// command adds the flags that aim it at the same cluster and namespace.
func (a *advice) command(effect string, words []string) {
	words = append(words, "-n", a.key.Namespace)
	if path := ptr.Deref(a.Kubeconfig.KubeConfig, ""); path != "" {
		words = append(words, "--kubeconfig="+path)
	}
	if name := ptr.Deref(a.Kubeconfig.Context, ""); name != "" {
		words = append(words, "--context="+name)
	}
	for i, word := range words {
		words[i] = shellWord(word)
	}
	a.remedies = append(a.remedies, Remedy{Command: strings.Join(words, " "), Effect: effect})
}

var needsNoQuotes = regexp.MustCompile(`^[A-Za-z0-9_./:=,-]+$`)

func shellWord(word string) string {
	if needsNoQuotes.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

// resourceOf names an object for kubectl. The group tells Knative's Service from the built-in one.
func resourceOf(obj client.Object) string {
	return strings.ToLower(kube.KindOf(obj).GroupKind().String()) + "/" + obj.GetName()
}
