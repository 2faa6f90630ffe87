package observer

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/canary-revert/revert/internal/kube"
)

// Report is the verdict on a recording.
type Report struct {
	// Faults is empty if no request would have failed, or reached a wrong revision.
	Faults []string
	// FewestReady is the lowest number of ready endpoints that the apex had, and Final what it had at the end.
	FewestReady int
	Final       Endpoints
	// Shared is set if the apex led to pods of both copies at once. MostPods is the most that existed at once.
	Shared   bool
	MostPods int
	// Served lists the images that the apex sent traffic to.
	Served []string
	// Routed holds, for each route that is left, the Services that it names and their weights.
	Routed []map[string]int64
	// Drain is the time from the apex leaving the primary's pods to the first of them being stopped.
	Drain time.Duration
}

type judgement struct {
	Report
	options Options
	world   *world
	// baseline is the number of ready endpoints at the start, and exposed the weight that routes gave wrong revisions then.
	baseline int
	exposed  int64
}

func judge(options Options, initial, changes []change) Report {
	j := &judgement{options: options, world: newWorld(options)}
	for _, existing := range initial {
		j.world.apply(existing)
	}
	j.baseline = len(j.world.endpoints(options.Service))
	j.FewestReady = j.baseline
	j.exposed = j.checkRoutes()
	j.checkApex()

	var leftPrimary time.Time
	for _, c := range changes {
		excused := options.MidRollout && flaggerWrote(j.world.routes[kube.Describe(c.object)], c.object)
		j.world.apply(c)
		j.checkApex()
		// A rollout's share may last until the hand-back begins, but never grows or comes back.
		exposed := j.checkRoutes()
		if exposed > j.exposed && !excused {
			j.fault("a route gave a wrong revision more traffic")
		}
		j.exposed = exposed

		switch onPrimary := slices.ContainsFunc(j.Final, func(e Endpoint) bool { return e.Primary }); {
		case onPrimary:
			leftPrimary, j.Drain = time.Time{}, 0
		case leftPrimary.IsZero():
			leftPrimary = c.seen
		case j.Drain == 0 && isPrimaryPod(c.object) && (c.deleted || kube.Deleting(c.object)):
			j.Drain = max(c.seen.Sub(leftPrimary), time.Nanosecond)
		}
	}

	for _, route := range options.Routes {
		name := route.Kind.Kind + "/" + route.Name
		if final := j.world.routes[name]; final != nil {
			j.Routed = append(j.Routed, j.world.backends(final, options.Service))
		} else if !route.MayGo {
			j.fault("%s was deleted", name)
		}
	}
	return j.Report
}

// flaggerWrote reports whether Flagger made a route's change. Before is nil for any other object.
// The times of managed fields are whole seconds, but fields that Flagger takes back show too.
func flaggerWrote(before, after *unstructured.Unstructured) bool {
	flaggers := func(route *unstructured.Unstructured) (at time.Time, fields int) {
		for _, entry := range route.GetManagedFields() {
			if entry.Manager == "flagger" {
				return entry.Time.Time, len(entry.FieldsV1.GetRawBytes())
			}
		}
		return at, 0
	}
	if before == nil {
		return false
	}
	then, had := flaggers(before)
	now, has := flaggers(after)
	return now.After(then) || has > had
}

func (j *judgement) fault(format string, args ...any) {
	if fault := fmt.Sprintf(format, args...); !slices.Contains(j.Faults, fault) {
		j.Faults = append(j.Faults, fault)
	}
}

func (j *judgement) wrong(endpoint Endpoint) bool {
	return !slices.Contains(j.options.Images, endpoint.Image)
}

func (j *judgement) checkApex() {
	j.Final = j.world.endpoints(j.options.Service)
	j.FewestReady = min(j.FewestReady, len(j.Final))
	switch {
	case !j.world.services[j.options.Service]:
		j.fault("the Service was deleted")
	case j.baseline == 0:
		j.fault("the Service had no ready endpoint to begin with")
	case len(j.Final) == 0:
		j.fault("the Service had no ready endpoint")
	case len(j.Final) < j.baseline-j.options.MayLack:
		j.fault("ready endpoints dropped below %d", j.baseline-j.options.MayLack)
	}
	j.MostPods = max(j.MostPods, j.world.existing.Len())
	for _, endpoint := range j.Final {
		j.Shared = j.Shared || endpoint.Primary != j.Final[0].Primary
		if !slices.Contains(j.Served, endpoint.Image) {
			j.Served = append(j.Served, endpoint.Image)
		}
		if j.wrong(endpoint) {
			j.fault("wrong revision %s got the Service's traffic", endpoint.Image)
		}
	}
}

// checkRoutes returns the highest weight that a route gives to a wrong revision.
func (j *judgement) checkRoutes() (exposed int64) {
	for name, route := range j.world.routes {
		backends := j.world.backends(route, j.options.Service)
		if len(backends) == 0 {
			j.fault("%s led to none of the Services", name)
		}
		for service, weight := range backends {
			endpoints := j.world.endpoints(service)
			switch {
			case !j.world.services[service]:
				j.fault("%s named the deleted Service %s", name, service)
			case weight > 0 && len(endpoints) == 0:
				j.fault("%s sent traffic to %s, which had no ready endpoint", name, service)
			case slices.ContainsFunc(endpoints, j.wrong):
				exposed = max(exposed, weight)
			}
		}
	}
	return exposed
}
