package judge

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// story is what happens on a stage, and the faults that it must give. Most come in pairs that differ in who is to blame.
type story struct {
	name     string
	expected *Expected
	play     func(*stage)
	faults   string
}

var onlyV1 = &Expected{Images: []string{"v1"}}

var stories = []story{
	{name: "a hand-back", play: handBack},
	{name: "a watched hand-back", expected: onlyV1, play: handBack},

	{name: "a move to too few pods", play: moveAfterKill(time.Minute), faults: "promise 1: ready endpoints dropped below 2"},
	{name: "a pod is killed just before the move", play: moveAfterKill(time.Second)},
	{name: "a watch excuses no killed pod", expected: onlyV1, play: moveAfterKill(time.Second), faults: "promise 1: ready endpoints dropped below 2"},
	{name: "Flagger stops the target after the move", play: stopTarget(Flagger), faults: "promise 1: ready endpoints dropped below 2"},
	{name: "an autoscaler does", play: stopTarget(Autoscaler), faults: "promise 1: ready endpoints dropped below 2"},
	{name: "the user does", play: stopTarget(User)},
	{
		name: "the primary goes under the apex", play: pointBack(false), faults: "rule B: the primary was deleted while Service/web selected it; " +
			"promise 1: Route/web sent traffic to web, which had no ready endpoint; promise 1: the Service had no ready endpoint",
	},
	{name: "Flagger undoes the move", play: undoMove(time.Minute), faults: "promise 1: the Service had no ready endpoint"},
	{name: "it does so in the moment at which that ends an outage", play: undoMove(time.Second)},
	{name: "revert stops pods without a look at the apex", play: stopBlind(time.Minute), faults: "promise 1: the Service had no ready endpoint"},
	{name: "the apex changes between the look and the write", play: stopBlind(time.Second)},
	{name: "the apex is pointed at a primary that is gone", play: pointBack(true)},
	{name: "a route gets back what was withdrawn", faults: "rule G: Route/web gained gateways=public", play: func(s *stage) {
		s.put(Revert, object(`{apiVersion: example.com/v1, kind: Route, metadata: {name: web}, spec: {gateways: [public], backends: [{name: web}]}}`))
	}},
	{name: "a route loses a setting", faults: "rule G: Route/web lost timeout=7s", play: func(s *stage) {
		s.put(Flagger, object(`{apiVersion: example.com/v1, kind: Route, metadata: {name: web}, spec: {timeout: 7s, backends: [{name: web-primary}]}}`))
		s.put(Revert, weighted(0))
	}},
	{name: "a Service loses a port", faults: "rule G: Service/web lost port 81/TCP", play: func(s *stage) {
		s.put(Flagger, object(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web-primary}, ports: [{port: 81, protocol: TCP}]}}`))
		s.put(Revert, serviceFor("web", "web-primary"))
	}},
	{name: "a route's backend loses its distribution", faults: "rule G: the backend of Route/web lost trafficDistribution=PreferClose", play: func(s *stage) {
		s.put(Flagger, object(`{apiVersion: v1, kind: Service, metadata: {name: web-primary}, spec: {selector: {app: web-primary}, trafficDistribution: PreferClose}}`))
		s.begin("")
		s.move("c", "d")
	}},
	{name: "a route leads to no pod", faults: "promise 1: Route/web sent traffic to web-canary, which had no ready endpoint", play: func(s *stage) {
		s.put(Kubernetes, slice("web-canary"))
		s.put(Revert, weighted(30))
	}},
	{name: "the route is collected", faults: "promise 1: Route/web was deleted", play: func(s *stage) {
		s.remove(GarbageCollector, weighted(0))
		s.Stop(s.now)
	}},
	{name: "the user has accepted an outage", play: func(s *stage) {
		s.begin("canary-revert.io/on-timeout: release")
		s.put(Revert, object(`{apiVersion: canary-revert.io/v1alpha1, kind: RevertPlan, metadata: {name: web}, spec: {target: {name: web}},
			status: {phase: Reverting, conditions: [{type: TimedOut, status: "True"}]}}`))
		s.move()
	}},

	{name: "an unpromoted image gets the apex", play: moveToV2(""), faults: "promise 2: wrong revision v2 got the Service's traffic"},
	{name: "the user has asked for it", play: moveToV2("canary-revert.io/revision: latest")},
	{name: "it is pointed at, and survives", play: pointAtV2(true), faults: "promise 2: the target was handed back with wrong revision v2"},
	{name: "it was serving before there was a plan", play: pointAtV2(false)},
	{name: "revert gives it weight", play: weighV2(Revert), faults: "promise 2: a route gave a wrong revision more traffic"},
	{name: "Flagger gives it weight as the hand-back begins", play: weighV2(Flagger)},
	{name: "Flagger's last run gives it weight", play: weighV2Late("e"), faults: "promise 2: a route gave a wrong revision more traffic"},
	{
		name: "so it does in the middle of a test's rollout", expected: &Expected{Images: []string{"v1"}, MidRollout: true}, play: weighV2Late("e"),
		faults: "promise 2: a route gave a wrong revision more traffic",
	},
	{name: "that weight leads to the primary's pods", play: weighV2Late("a", "b")},
	{name: "a test does not expect that", expected: onlyV1, play: weighV2(Flagger), faults: "promise 2: a route gave a wrong revision more traffic"},
	{name: "a test expects that", expected: &Expected{Images: []string{"v1"}, MidRollout: true}, play: weighV2(Flagger)},
	{name: "the weight is never taken back", faults: "promise 2: a route went on giving a wrong revision traffic", play: func(s *stage) {
		weighV2(Flagger)(s)
		s.wait(shieldTime)
	}},
	{
		name: "unpromoted configuration survives", expected: onlyV1,
		faults: "promise 2: unpromoted content of ConfigMap/settings got the Service's traffic; " +
			"promise 2: the target was handed back with unpromoted content of ConfigMap/settings",
		play: func(s *stage) {
			s.put(User, configMap("settings", "b"))
			s.wait(time.Minute)
			handBack(s)
		},
	},

	{name: "a Canary is held without a plan", faults: "promise 3: Canary web was still held, and no plan said why", play: func(s *stage) {
		s.put(User, canary("", true))
		s.Settle(s.now)
	}},
	{name: "a block has no cause", faults: "promise 3: plan web was blocked without naming the step and the cause", play: func(s *stage) {
		s.put(Revert, plan("Blocked", ""))
	}},

	{name: "a hold outlives the plan", faults: "promise 4: HorizontalPodAutoscaler/web was left held", play: func(s *stage) {
		s.put(User, hpa("Max"))
		s.put(Revert, hpa("Disabled"))
		handBack(s)
	}},
	{name: "a hold is lifted", play: func(s *stage) {
		s.put(User, hpa("Max"))
		s.put(Revert, hpa("Disabled"), hpa("Max"))
		handBack(s)
	}},

	{name: "the user's ConfigMap is overwritten", faults: "promise 5: ConfigMap/settings had a field changed that Flagger never set", play: func(s *stage) {
		s.put(Revert, configMap("settings", "b"))
	}},
	{
		name:   "the user's metadata is dropped",
		faults: "promise 5: Service/db lost its finalizer example.com/x; promise 5: Service/db lost its label team; promise 5: Service/db lost its owner App/shop",
		play: func(s *stage) {
			s.put(User, object(`{apiVersion: v1, kind: Service, metadata: {name: db, labels: {team: a}, finalizers: [example.com/x], ownerReferences: [{kind: App, name: shop, uid: x}]}}`))
			s.put(Revert, object(`{apiVersion: v1, kind: Service, metadata: {name: db}}`))
		},
	},
	{name: "the user's object is deleted", faults: "promise 5: ConfigMap/notes was deleted, which Flagger did not make", play: func(s *stage) {
		s.put(User, configMap("notes", "a"))
		s.remove(Revert, configMap("notes", "a"))
	}},

	{name: "the drain is cut short", faults: "rule A: a pod of web-primary was stopped before its requests had drained", play: func(s *stage) {
		s.begin("")
		s.move("c", "d")
		s.wait(3 * time.Second)
		s.finish()
	}},
	{name: "the drain goes on across a dip", faults: "rule A: the drain did not start again after the target had lost a pod", play: func(s *stage) {
		s.begin("")
		s.move("c", "d")
		s.put(Kubernetes, deployment("web", "v1", 2, 1, ""))
		s.wait(5 * time.Second)
		s.put(Kubernetes, deployment("web", "v1", 2, 2, ""))
		s.wait(5 * time.Second)
		s.finish()
	}},
	{name: "the autoscaler is not held", faults: "rule A: an autoscaler shrank the target that was to take the traffic", play: func(s *stage) {
		s.begin("")
		s.put(Revert, deployment("web", "v1", 3, 2, ""))
		s.wait(reaction)
		s.put(Autoscaler, deployment("web", "v1", 1, 2, ""))
	}},
	{name: "the traffic is not taken back", faults: "rule A: the traffic stayed with a target that had no ready pod, beside a primary that had", play: func(s *stage) {
		s.begin("")
		s.move("c", "d")
		s.wait(time.Second)
		s.remove(User, podOf("web", "c", "v1"), podOf("web", "d", "v1"))
		s.put(Kubernetes, slice("web"))
		s.wait(returnTime)
	}},

	{name: "a Service still selects the primary", play: deleteUnderService(""), faults: "rule B: the primary was deleted while Service/bypass selected it"},
	{name: "the user has accepted that", play: deleteUnderService("canary-revert.io/accept: ServiceSelectsPrimary")},
	{name: "a route still names a Service", faults: "rule B: Route/web named the deleted Service web-canary", play: func(s *stage) {
		s.remove(Revert, serviceFor("web-canary", "web"))
	}},

	{name: "a hand-back stalls in silence", faults: "rule C: plan web neither made progress nor said that it was blocked", play: func(s *stage) {
		s.begin("")
		s.wait(10 * time.Minute)
	}},
	{name: "the controller is down meanwhile", play: func(s *stage) {
		s.begin("")
		s.Hinder(Outage, s.now.Add(time.Minute), s.now.Add(9*time.Minute))
		s.wait(10 * time.Minute)
	}},
	{name: "a block outlives its cause", faults: "rule C: plan web stayed blocked by TargetNotReady without a cause", play: func(s *stage) {
		s.begin("")
		s.put(Revert, plan("Blocked", "TargetNotReady"))
		s.wait(unblockTime)
	}},

	{name: "a refusal stops a way out", play: holdDespitePreserve(Refusal), faults: "rule D: Canary web was still held, although it had a way out"},
	{name: "an outage does", play: holdDespitePreserve(Outage)},

	{name: "a copy has no anchor", play: collectCopy(false), faults: "rule E: ConfigMap/settings-primary was deleted while a workload mounted it"},
	{name: "there was no time to give it one", play: collectCopy(true)},
	{name: "an object of Flagger's is forgotten", faults: "rule E: Service/old-primary was left behind", play: func(s *stage) {
		s.put(Flagger, serviceFor("old-primary", "old"))
		handBack(s)
	}},

	{name: "only pods have the label", faults: "rule H: left alone, the Service would have kept 0 of its 2 pods", play: func(s *stage) {
		s.begin("")
		s.put(Revert, object(`{apiVersion: v1, kind: Service, metadata: {name: web, uid: web-service}, spec: {selector: {canary-revert.io/serving: web}}}`))
	}},

	{name: "a block is costly", play: callWhileBlocked(time.Second / 2), faults: "rule F: a blocked hand-back made more than 40 requests in 30s"},
	{name: "a block is cheap", play: callWhileBlocked(time.Second)},

	{name: "a tool moves the apex to no pod", play: applyToStoppedTarget(0), faults: "rule I: a tool pointed the Service from 2 ready pods to 0"},
	{name: "the webhook is down", play: applyToStoppedTarget(time.Minute)},
	{name: "a write-back is mended late", play: mendAfter(2 * mendTime), faults: "rule I: what a tool had written back to a primary that was gone was not mended within 1s"},
	{name: "it is mended in time", play: mendAfter(mendTime / 2)},
}

func applyToStoppedTarget(webhookDown time.Duration) func(*stage) {
	return func(s *stage) {
		s.remove(User, podOf("web", "c", "v1"), podOf("web", "d", "v1"))
		s.wait(time.Minute)
		s.StopWebhook(s.now.Add(webhookDown))
		s.Observe(Write{Object: serviceFor("web", "web"), By: User, Applied: true, At: s.now})
	}
}

func mendAfter(delay time.Duration) func(*stage) {
	return func(s *stage) {
		handBack(s)
		target := deployment("web", "v1", 2, 2, "")
		target.SetAnnotations(map[string]string{v1alpha1.ReceiptAnnotation: `{"outcome": "HandedBack", "at": "` + s.now.Format(time.RFC3339) + `"}`})
		s.put(Revert, target)
		s.StopWebhook(s.now.Add(time.Hour))
		s.Observe(Write{Object: serviceFor("web", "web-primary"), By: User, Applied: true, At: s.now})
		s.now = s.now.Add(delay)
		s.put(Revert, serviceFor("web", "web"))
	}
}

func TestStories(t *testing.T) {
	for _, story := range stories {
		t.Run(story.name, func(t *testing.T) {
			s := newStage(story.expected)
			story.play(s)
			var faults []string
			for _, fault := range s.Faults() {
				faults = append(faults, fault.String())
			}
			assert.Equal(t, story.faults, strings.Join(faults, "; "))
		})
	}
}

func TestEachRuleCanFail(t *testing.T) {
	var faults []string
	for _, story := range stories {
		faults = append(faults, story.faults)
	}
	all := strings.Join(faults, "; ")
	for _, rule := range newRules() {
		assert.Contains(t, all, string(rule.name)+":")
	}
}
