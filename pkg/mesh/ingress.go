package mesh

import (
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
