package flagger

import (
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
)

// Name is the name of Flagger's image, and the source of its events. Its Deployment has that name, or has it as the label NameLabel.
// https://github.com/fluxcd/flagger/blob/v1.44.0/charts/flagger/templates/deployment.yaml
const (
	Name      = "flagger"
	NameLabel = "app.kubernetes.io/name"
)

// FlagsOf returns, by name, the flags with which a Deployment runs Flagger. It returns nil if that runs something else.
// https://github.com/fluxcd/flagger/blob/v1.44.0/cmd/flagger/main.go#L94
func FlagsOf(deployment *appsv1.Deployment) map[string]string {
	for _, container := range deployment.Spec.Template.Spec.Containers {
		image, _, _ := strings.Cut(container.Image, "@")
		if image, _, _ = strings.Cut(path.Base(image), ":"); container.Name != Name && image != Name {
			continue
		}
		flags, words := map[string]string{}, slices.Concat(container.Command, container.Args)
		for i, word := range words {
			name, value, joined := strings.Cut(strings.TrimLeft(word, "-"), "=")
			switch {
			case !strings.HasPrefix(word, "-"):
			case joined:
				flags[name] = value
			case i+1 < len(words) && !strings.HasPrefix(words[i+1], "-"):
				flags[name] = words[i+1]
			default:
				flags[name] = "true"
			}
		}
		return flags
	}
	return nil
}
