package cli

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/gitops"
	"github.com/canary-revert/revert/internal/kube"
)

// This file spells out the commands that advice suggests.

func (a *advice) annotate(effect string, annotations ...string) {
	if a.canary == nil {
		a.kubectl(effect, slices.Concat([]string{"annotate", "--overwrite", "revertplan", a.key.Name}, annotations)...)
		return
	}
	args := slices.Concat([]string{"annotate", "--overwrite", "canary", a.key.Name}, annotations)
	if _, fluxes := gitops.KustomizationOf(a.canary); fluxes {
		args = append(args, "--field-manager="+gitops.FluxSafeManager)
	}
	a.kubectl(effect, args...)
}

// patch suggests a change to a field that Git may state. Flux would undo that, so it is first told to leave the object alone.
func (a *advice) patch(effect string, obj client.Object, patch string) {
	words := []string{"kubectl", "patch", resourceOf(obj), "--type=merge", "--patch=" + patch}
	kustomization, fluxes := gitops.KustomizationOf(obj)
	if !fluxes {
		a.commandIn(obj.GetNamespace(), effect, words)
		return
	}
	manager := "--field-manager=" + gitops.FluxSafeManager
	pause := a.spell(obj.GetNamespace(), []string{"kubectl", "annotate", "--overwrite", resourceOf(obj), gitops.FluxPause, manager})
	a.remedies = append(a.remedies, Remedy{
		Command: pause + " && " + a.spell(obj.GetNamespace(), append(words, manager)),
		Effect:  effect + ". Best, commit that for Kustomization " + kustomization.String() + ". This keeps Flux away until you remove the annotation",
	})
}

func (a *advice) kubectl(effect string, args ...string) {
	a.commandIn(a.key.Namespace, effect, append([]string{"kubectl"}, args...))
}

func (a *advice) revert(effect string, args ...string) {
	a.commandIn(a.key.Namespace, effect, append(strings.Fields(a.Program), args...))
}

func (a *advice) commandIn(namespace, effect string, words []string) {
	a.remedies = append(a.remedies, Remedy{Command: a.spell(namespace, words), Effect: effect})
}

// spell adds the flags that aim a command at the same cluster, and at a namespace unless that is "".
func (a *advice) spell(namespace string, words []string) string {
	if namespace != "" {
		words = append(words, "-n", namespace)
	}
	if path := ptr.Deref(a.Kubeconfig.KubeConfig, ""); path != "" {
		words = append(words, "--kubeconfig="+path)
	}
	if name := ptr.Deref(a.Kubeconfig.Context, ""); name != "" {
		words = append(words, "--context="+name)
	}
	for i, word := range words {
		words[i] = shellWord(word)
	}
	return strings.Join(words, " ")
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
