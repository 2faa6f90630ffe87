package checks

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// These checks find what looks after the primary, and will look after nothing.

type selectorSpec struct {
	Selector          *metav1.LabelSelector `json:"selector"`
	NamespaceSelector struct {
		Any        bool     `json:"any"`
		MatchNames []string `json:"matchNames"`
	} `json:"namespaceSelector"`
}

func checkDisruptionBudgets(c *checker) {
	for _, budget := range c.Around.DisruptionBudgets {
		if c.onlyPrimary(specOf[selectorSpec](budget).Selector) {
			c.find(Warns, v1alpha1.ReasonNamesPrimary, budget, "spec.selector of %s matches the primary's pods, and not the target's. Have it match %s", c.name(budget), c.label())
		}
	}
}

func checkMonitors(c *checker) {
	home := c.App.Plan.Namespace
	for _, monitor := range c.Around.Monitors {
		spec := specOf[selectorSpec](monitor)
		if named := spec.NamespaceSelector.MatchNames; !spec.NamespaceSelector.Any && !slices.Contains(named, home) && (len(named) > 0 || monitor.GetNamespace() != home) {
			continue
		}
		matches := func(service *corev1.Service) bool { return service != nil && selects(spec.Selector, service.Labels) }
		switch podMonitor := monitor.GetKind() == "PodMonitor"; {
		case podMonitor && c.onlyPrimary(spec.Selector):
			c.find(Warns, v1alpha1.ReasonNamesPrimary, monitor, "spec.selector of %s matches the primary's pods, and not the target's. Have it match %s", c.name(monitor), c.label())
		case !podMonitor && matches(c.App.PrimaryService) && !matches(c.App.Apex):
			c.find(Warns, v1alpha1.ReasonNamesPrimary, monitor,
				"spec.selector of %s matches %s, which goes with the Canary. Have it match Service/%s", c.name(monitor), c.name(c.App.PrimaryService), c.App.Spec.Service)
		}
	}
}
