// Package nextapply foresees what the user's next apply would do to an application that has been handed back.
package nextapply

import (
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
)

// Manifests are the objects that will be applied, in order. Workloads and Services have their Go types.
type Manifests []client.Object

// Read takes files, folders and "-", as kubectl apply --recursive does.
func Read(filenames []string) (Manifests, error) {
	var manifests Manifests
	var last *resource.Info
	err := resource.NewLocalBuilder().Unstructured().Flatten().
		FilenameParam(false, &resource.FilenameOptions{Filenames: filenames, Recursive: true}).Do().
		Visit(func(info *resource.Info, err error) error {
			if err != nil {
				return err
			}
			obj, err := typed(info.Object.(*unstructured.Unstructured))
			if err != nil {
				last = nil
				return fmt.Errorf("%s: %s: %w", info.Source, kube.Describe(obj), err)
			}
			manifests, last = append(manifests, obj), info
			return nil
		})
	switch {
	// The parser counts lines from the start of each document.
	case err != nil && last != nil:
		return nil, fmt.Errorf("read the document after %s of %s: %w", kube.Describe(manifests[len(manifests)-1]), last.Source, err)
	case err != nil:
		return nil, fmt.Errorf("read the manifests: %w", err)
	case len(manifests) == 0:
		return nil, fmt.Errorf("there is no manifest in %q", filenames)
	}
	return manifests, nil
}

// typed returns the object that it was given beside an error.
func typed(obj *unstructured.Unstructured) (client.Object, error) {
	for _, into := range []client.Object{&appsv1.Deployment{}, &appsv1.DaemonSet{}, &corev1.Service{}} {
		if kube.KindOf(into) != obj.GroupVersionKind() {
			continue
		}
		if obj.GetName() == "" {
			return obj, errors.New("metadata.name is missing")
		}
		// Unlike the converter, decoding names the field that is wrong.
		encoded, err := obj.MarshalJSON()
		if err == nil {
			err = json.Unmarshal(encoded, into)
		}
		if err != nil {
			return obj, err
		}
		return into, nil
	}
	return obj, nil
}

// of returns the last manifest of an object, in any version of its kind, or nil. One without a namespace may go into any.
func (m Manifests) of(live client.Object) client.Object {
	for _, manifest := range slices.Backward(m.in(live.GetNamespace())) {
		if manifest.GetName() == live.GetName() && kube.KindOf(manifest).GroupKind() == kube.KindOf(live).GroupKind() {
			return manifest
		}
	}
	return nil
}

func (m Manifests) in(namespace string) Manifests {
	return slices.DeleteFunc(slices.Clone(m), func(manifest client.Object) bool {
		return namespace != "" && manifest.GetNamespace() != "" && manifest.GetNamespace() != namespace
	})
}
