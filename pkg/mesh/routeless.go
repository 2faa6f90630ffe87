package mesh

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// routeless is a provider with no objects. Under kubernetes all traffic follows the apex Service,
// and under knative the routing is part of the target.
type routeless struct{}

func (routeless) Objects(App) []Ref                                 { return nil }
func (routeless) Backends(App, *unstructured.Unstructured) []string { return nil }
func (routeless) Shield(App, *unstructured.Unstructured)            {}
func (routeless) Revert(App, []Route) []Change                      { return nil }
