package judge

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// This file holds what happens on the stage in more than one story.

func handBack(s *stage) {
	s.begin("")
	s.move("c", "d")
	s.wait(10 * time.Second)
	s.finish()
	s.Settle(s.now)
}

func stopTarget(by Actor) func(*stage) {
	return func(s *stage) {
		s.begin("")
		s.move("c", "d")
		s.wait(time.Second)
		s.put(by, deployment("web", "v1", 1, 2, ""))
		s.remove(Kubernetes, podOf("web", "c", "v1"))
		s.put(Kubernetes, slice("web", "d"))
	}
}

func moveAfterKill(ago time.Duration) func(*stage) {
	return func(s *stage) {
		s.begin("")
		s.remove(User, podOf("web", "c", "v1"))
		s.wait(ago)
		s.move("d")
	}
}

func moveToV2(annotations string) func(*stage) {
	return func(s *stage) {
		s.put(User, deployment("web", "v2", 2, 2, ""), podOf("web", "e", "v2"))
		s.wait(time.Minute)
		s.begin(annotations)
		s.move("d", "e")
	}
}

func weighV2(by Actor) func(*stage) {
	return func(s *stage) {
		s.put(Kubernetes, podOf("web", "e", "v2"), slice("web-canary", "e"))
		s.begin("")
		s.put(by, weighted(30))
	}
}

func weighV2Late(behindCanary ...string) func(*stage) {
	return func(s *stage) {
		s.put(Kubernetes, podOf("web", "e", "v2"), slice("web-canary", "e"))
		s.begin("")
		s.put(Kubernetes, slice("web-canary", behindCanary...))
		s.wait(reaction)
		s.put(Flagger, weighted(30))
	}
}

func collectCopy(hindered bool) func(*stage) {
	return func(s *stage) {
		if hindered {
			s.Hinder(Outage, s.now.Add(-time.Hour), s.now)
		}
		deleted := canary("", true)
		deleted.SetFinalizers(append(deleted.GetFinalizers(), metav1.FinalizerDeleteDependents))
		s.put(User, deleted)
		s.remove(GarbageCollector, configMap("settings-primary", "a"))
	}
}

func deleteUnderService(annotations string) func(*stage) {
	return func(s *stage) {
		s.put(User, serviceFor("bypass", "web-primary"))
		s.begin(annotations)
		s.move("c", "d")
		s.wait(time.Minute)
		s.finish()
	}
}

func holdDespitePreserve(by Hindrance) func(*stage) {
	return func(s *stage) {
		s.Hinder(by, s.now, s.now.Add(time.Hour))
		s.begin(`canary-revert.io/preserve: "true"`)
		s.put(Revert, plan("Blocked", "StepFailed"))
		s.wait(20 * time.Minute)
	}
}

func callWhileBlocked(every time.Duration) func(*stage) {
	return func(s *stage) {
		s.begin("")
		s.put(Revert, plan("Blocked", "SecretChanged"))
		for range 100 {
			s.now = s.now.Add(every)
			s.Call(s.now)
		}
	}
}

// pointBack has the user point the apex at the primary, before or after revert deletes that.
func pointBack(afterwards bool) func(*stage) {
	return func(s *stage) {
		s.begin("")
		s.move("c", "d")
		writes := []func(){
			func() { s.put(User, serviceFor("web", "web-primary")) },
			func() { s.remove(Revert, deployment("web-primary", "v1", 2, 2, "")) },
		}
		if afterwards {
			slices.Reverse(writes)
		}
		for _, write := range writes {
			s.wait(time.Minute)
			write()
		}
		s.put(Kubernetes, slice("web", "a", "b"))
		s.remove(GarbageCollector, podOf("web-primary", "a", "v1"), podOf("web-primary", "b", "v1"))
		s.put(Kubernetes, slice("web"))
	}
}

// stopBlind has revert stop the target just after the user has pointed the apex at it, and some time after its own last look.
func stopBlind(sinceLook time.Duration) func(*stage) {
	return func(s *stage) {
		s.begin("")
		s.Look("web", s.now)
		s.wait(sinceLook)
		s.put(User, serviceFor("web", "web"))
		s.put(Kubernetes, slice("web", "c", "d"))
		s.put(Revert, deployment("web", "v1", 0, 2, ""))
		s.remove(Kubernetes, podOf("web", "c", "v1"), podOf("web", "d", "v1"))
		s.put(Kubernetes, slice("web"))
	}
}

// undoMove has a run of Flagger's point the apex back at a primary that is down, some time after revert's move.
func undoMove(after time.Duration) func(*stage) {
	return func(s *stage) {
		s.remove(User, podOf("web-primary", "a", "v1"), podOf("web-primary", "b", "v1"))
		s.put(Kubernetes, slice("web"))
		s.wait(time.Minute)
		s.begin("")
		s.put(Revert, serviceFor("web", "web"))
		s.put(Kubernetes, slice("web", "c", "d"))
		s.wait(after)
		s.put(Flagger, serviceFor("web", "web-primary"))
		s.put(Kubernetes, slice("web"))
	}
}

// pointAtV2 has the user give the apex to a revision that was not promoted, which then survives.
func pointAtV2(guarded bool) func(*stage) {
	return func(s *stage) {
		if !guarded {
			s.remove(Revert, plan("Guarded", ""))
		}
		s.put(User, deployment("web", "v2", 2, 2, ""), serviceFor("web", "web"))
		s.wait(time.Minute)
		s.begin("")
		s.put(Revert, deployment("web", "v2", 2, 2, v1alpha1.OutcomeHandedBack))
	}
}
