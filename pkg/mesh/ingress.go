package mesh

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ingressCopy is what NGINX and Skipper share: Flagger leaves the user's Ingress alone, and steers traffic with a copy of it.
type ingressCopy struct{}

func (ingressCopy) Objects(app App) []Ref {
	if app.Ingress == "" {
		return nil
	}
	return []Ref{{Kind: schema.GroupVersionKind{Group: "networking.k8s.io", Version: "v1", Kind: "Ingress"}, Name: app.Ingress + "-canary"}}
}

// Claims leaves alone an Ingress of another application, at which an edited ingressRef could aim.
func (i ingressCopy) Claims(app App, obj *unstructured.Unstructured) bool {
	return slices.ContainsFunc(i.Backends(app, obj), func(service string) bool { return service == app.Apex || app.Generated(service) })
}

func (ingressCopy) Backends(_ App, obj *unstructured.Unstructured) []string {
	var services []string
	for _, rule := range specOf(obj).children("rules") {
		for _, path := range rule.child("http").children("paths") {
			services = append(services, path.child("backend", "service").text("name"))
		}
	}
	return services
}

func annotationsOf(obj *unstructured.Unstructured) node {
	return node(obj.Object).child("metadata", "annotations")
}
