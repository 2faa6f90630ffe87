// Package remake builds, from a Canary's manifest, the Service and the routes that a hand-back would have left.
// They lead to the target, and have the settings that Flagger gives its own.
// https://github.com/fluxcd/flagger/tree/v1.44.0/pkg/router
package remake

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/pkg/workload"
)

// Source is what the objects are made from.
type Source struct {
	Canary *flaggerv1.Canary
	Target workload.Workload
	// Label is the one by which Flagger told the copies apart, or "".
	Label string
	// Upstream is the one that spec.upstreamRef names, or nil.
	Upstream *unstructured.Unstructured
}

// routes holds the providers whose traffic needs an object of Flagger's. Under the others, it reaches the apex by the user's own, or by one that survives.
var routes = map[string]func(Source) ([]fields, error){
	"istio":              always(istio),
	"gatewayapi:v1":      gatewayAPI("v1"),
	"gatewayapi:v1beta1": gatewayAPI("v1beta1"),
	"traefik":            always(traefik),
	"contour":            always(contour),
	"gloo":               gloo,
	"appmesh":            appMeshV1beta1,
	"appmesh:v1beta2":    always(appMeshV1beta2),
}

// always is for a provider that every valid Canary says enough for.
func always(describe func(Source) []fields) func(Source) ([]fields, error) {
	return func(s Source) ([]fields, error) { return describe(s), nil }
}

// RouteNeedsOthers reports whether a provider's route reaches a Service only through other objects, which Flagger always makes itself.
func RouteNeedsOthers(provider string) bool {
	return provider == "gloo" || strings.HasPrefix(provider, "appmesh")
}

// All returns the apex, and then the provider's objects. None refers to a later one.
func All(source Source, provider string) ([]client.Object, error) {
	if source.service().Port <= 0 {
		return nil, errors.New("spec.service.port is missing")
	}
	objects := []client.Object{apex(source)}
	if routes[provider] == nil {
		return objects, nil
	}
	described, err := routes[provider](source)
	for _, description := range described {
		route := &unstructured.Unstructured{}
		encoded, failure := json.Marshal(description)
		if failure == nil {
			failure = route.UnmarshalJSON(encoded)
		}
		objects, err = append(objects, route), errors.Join(err, failure)
	}
	return objects, err
}

func (s Source) service() flaggerv1.CanaryService { return s.Canary.Spec.Service }

func (s Source) apexName() string {
	name, _, _ := s.Canary.GetServiceNames()
	return name
}

// prefix is the path that the providers without full matches route.
func (s Source) prefix() string {
	if matches := s.service().Match; len(matches) > 0 && matches[0].Uri != nil && matches[0].Uri.Prefix != "" {
		return matches[0].Uri.Prefix
	}
	return "/"
}

// metadata returns a copy of the labels and annotations that Flagger gives the apex and its routes.
func (s Source) metadata() flaggerv1.CustomMetadata {
	custom := ptr.Deref(s.service().Apex.DeepCopy(), flaggerv1.CustomMetadata{})
	if s.Label != "" {
		custom.Labels = labels.Merge(custom.Labels, labels.Set{s.Label: s.apexName()})
	}
	return custom
}

// object describes one of a provider's objects.
func (s Source) object(apiVersion, kind, name string, spec fields) fields {
	custom := s.metadata()
	return fields{
		"apiVersion": apiVersion, "kind": kind, "spec": spec,
		"metadata": fields{"namespace": s.Canary.Namespace, "name": name, "labels": custom.Labels, "annotations": custom.Annotations},
	}
}

// fields is a part of an object. It leaves out whatever is zero or empty, as omitempty does.
type fields map[string]any

func (f fields) MarshalJSON() ([]byte, error) {
	kept := map[string]json.RawMessage{}
	for key, value := range f {
		encoded, err := json.Marshal(value)
		if err != nil {
			return nil, err
		}
		if value != nil && !reflect.ValueOf(value).IsZero() && !slices.Contains([]string{"{}", "[]"}, string(encoded)) {
			kept[key] = encoded
		}
	}
	return json.Marshal(kept)
}

// pairs turns a map into the list of names and values that the Gateway API takes.
func pairs(values map[string]string) (list []map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		list = append(list, map[string]string{"name": name, "value": values[name]})
	}
	return list
}
