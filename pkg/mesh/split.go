package mesh

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

// split describes a weighted list of backends, which is how nearly every provider divides traffic.
type split struct {
	// list is the field of a rule that holds the backends.
	list string
	// unsetWeight is the weight of a backend that states none.
	unsetWeight int64
	// service returns the Service in the application's namespace that a backend names, or "".
	service func(app App, backend node) string
	// rename points a backend at another Service.
	rename func(app App, backend node, service string)
}

// backends lists the Services that rules name, at any weight.
func (s split) backends(app App, rules ...node) []string {
	var services []string
	for _, rule := range rules {
		for _, backend := range rule.children(s.list) {
			services = append(services, s.service(app, backend))
		}
	}
	return services
}

func (s split) find(app App, rule node, service string) node {
	for _, backend := range rule.children(s.list) {
		if s.service(app, backend) == service {
			return backend
		}
	}
	return nil
}

// shield gives the canary's weight to the primary.
func (s split) shield(app App, rules ...node) {
	for _, rule := range rules {
		switch primary, canary := s.find(app, rule, app.Primary), s.find(app, rule, app.Canary); {
		case canary == nil:
		case primary == nil:
			s.rename(app, canary, app.Primary)
		case s.weight(canary) > 0:
			setWeight(primary, s.weight(primary)+s.weight(canary))
			setWeight(canary, 0)
		}
	}
}

// weight also reads SMI's first version, where it is a quantity in a string.
func (s split) weight(backend node) int64 {
	if quantity, err := resource.ParseQuantity(backend.text("weight")); err == nil {
		return quantity.Value()
	}
	return backend.number("weight", s.unsetWeight)
}

func setWeight(backend node, weight int64) {
	if backend.text("weight") != "" {
		backend.set("weight", strconv.FormatInt(weight, 10))
	} else {
		backend.set("weight", weight)
	}
}

// dropCanary is shield, and then leaves the canary out.
func (s split) dropCanary(app App, rule node) {
	s.shield(app, rule)
	rule.remove(s.list, func(backend node) bool { return s.service(app, backend) == app.Canary })
}

// namedBy returns a split whose backends name their Service in one field.
func namedBy(list, field string, unsetWeight int64) split {
	return split{
		list: list, unsetWeight: unsetWeight,
		service: func(_ App, backend node) string { return backend.text(field) },
		rename:  func(_ App, backend node, service string) { backend.set(field, service) },
	}
}

// merge replaces the primary and the canary by the apex, which takes the primary's settings and both weights.
func (s split) merge(app App, rules ...node) {
	for _, rule := range rules {
		s.dropCanary(app, rule)
		for _, backend := range rule.children(s.list) {
			if s.service(app, backend) == app.Primary {
				s.rename(app, backend, app.Apex)
				// During an Istio A/B test, Flagger gives the default rule's only backend a weight of 0.
				if len(rule.children(s.list)) == 1 && backend["weight"] != nil && s.weight(backend) == 0 {
					setWeight(backend, 100)
				}
			}
		}
	}
}

// localService returns the Service that a host name stands for in the application's namespace, or "".
func localService(app App, host string) string {
	service, domain, qualified := strings.Cut(host, ".")
	if !qualified || domain == app.Namespace || strings.HasPrefix(domain+".", app.Namespace+".svc.") {
		return service
	}
	return ""
}

// referencedService returns the Service in the application's namespace that a reference by kind, namespace and name means, or "".
func referencedService(app App, ref node) string {
	if cmp.Or(ref.text("kind"), "Service") != "Service" || cmp.Or(ref.text("namespace"), app.Namespace) != app.Namespace {
		return ""
	}
	return ref.text("name")
}
