package checks

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const callsCopy = "%s of %s names Service/%s, which goes with the Canary. "

// checkClients finds the workloads that would call a Service which is gone.
func checkClients(c *checker) {
	var told []client.Object
	for _, call := range c.Around.Calls {
		if slices.Contains(told, call.Workload) {
			continue
		}
		told = append(told, call.Workload)
		switch apex, when := c.apexFor(call.Service.Name); {
		case call.Outdated:
			c.advise(Now, v1alpha1.ReasonClientNamesPrimary, call.Workload, callsCopy+"Let its rollout finish",
				call.Field, "an older pod of "+c.name(call.Workload), call.Service.Name)
		case snapshot.OwnedByACanary(call.Workload):
			c.advise(when, v1alpha1.ReasonClientNamesPrimary, call.Workload, callsCopy+"Have its own Canary promote a revision that names Service/%s",
				call.Field, c.name(call.Workload), call.Service.Name, apex)
		default:
			c.advise(when, v1alpha1.ReasonClientNamesPrimary, call.Workload, callsCopy+"Have it name Service/%s", call.Field, c.name(call.Workload), call.Service.Name, apex)
		}
	}
}

// checkOwnCalls looks at the surviving revision, whose edit is a new one.
func checkOwnCalls(c *checker) {
	app := c.App
	if app.Target == nil {
		return
	}
	for _, call := range snapshot.CallsIn(&c.survivingTemplate().Spec, app.Target.Object()) {
		if call.Service.Namespace != app.Plan.Namespace || !slices.Contains(app.ServicesToDelete(), call.Service.Name) {
			continue
		}
		apex, when := c.apexFor(call.Service.Name)
		how := "Have Flagger promote a revision that names Service/" + apex
		if app.Plan.Status.Fence != nil {
			how = "Give it the promoted revision with Service/" + apex + " in that place, and then set " + v1alpha1.RevisionAnnotation + "=latest"
		}
		c.advise(when, v1alpha1.ReasonClientNamesPrimary, call.Workload, callsCopy+"%s", call.Field, c.name(call.Workload), call.Service.Name, how)
		return
	}
}
