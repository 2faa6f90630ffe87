package mesh

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// kubernetes has no routes: all traffic follows the apex Service.
type kubernetes struct{}

func (kubernetes) Objects(App) []Ref                                 { return nil }
func (kubernetes) Backends(App, *unstructured.Unstructured) []string { return nil }
func (kubernetes) Shield(App, *unstructured.Unstructured)            {}
func (kubernetes) Revert(App, Route) []Change                        { return nil }
