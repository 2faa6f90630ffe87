package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/room"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/internal/workload"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// Roll is what a rolling hand-back does next. It follows from the pods as they are, so no batch has to be remembered.
// The old side is the one that gives the traffic up: the primary, or on the way back the target. In either direction,
// the old side has as many pods as the new one does not serve yet, and the new one as many as there is room for.
type Roll struct {
	Back bool
	// Size is where the new side is going. Need is how many pods the traffic has had, which may be fewer.
	Size, Need int32
	Limits     Limits
	Old, New   Side

	// Admission is how long a balancer gets to admit a pod. AdmitsAt is when that ends for the next of the new side's, or zero.
	Admission time.Duration
	AdmitsAt  time.Time
	// Unlisted is set while the EndpointSlices lack a ready pod of the new side, and StillListed while they have one that leaves.
	Unlisted, StillListed bool
	// Stopping is set while a pod that was stopped still takes up room.
	Stopping bool
	// Failing is set while a pod of the new side is neither ready nor starting.
	Failing bool
	// Starved is set if a quota leaves no room for the next pod, and Nodeless if that waits for a node.
	Starved, Nodeless bool
}

// Side is what is to become of one copy.
type Side struct {
	// Size is what it should ask for now. Join are its pods that must get the label, and Leave those that it would stop at that size.
	Size        int32
	Join, Leave []*corev1.Pod
	// Ready counts its pods that could serve, and Serving those that do.
	Ready, Serving int32
	// Retry is set if it was refused a pod for which there is room now.
	Retry bool
}

// census is a copy with its pods sorted.
type census struct {
	snapshot.Copy
	// running are in the order in which they should stay.
	running                     []*corev1.Pod
	stopping, missing, nodeless int32
}

func censusOf(c snapshot.Copy) census {
	running := filter(c.Pods, func(pod *corev1.Pod) bool { return !kube.Deleting(pod) })
	all := census{Copy: c, running: running, stopping: int32(len(c.Pods) - len(running)), missing: max(0, c.Size()-int32(len(running))), nodeless: count(running, kube.Unschedulable)}
	// A ReplicaSet stops pods without a node first, then those that are not ready, and then the cheapest. This order must agree with it.
	// https://github.com/kubernetes/kubernetes/blob/v1.34.3/pkg/controller/controller_utils.go
	rank := func(pod *corev1.Pod) int {
		return slices.Index([]bool{kube.Unschedulable(pod), !kube.PodReady(pod) && pod.Status.Phase == corev1.PodPending, !kube.PodReady(pod), !all.fit(pod), Leaving(pod), true}, true)
	}
	slices.SortFunc(running, func(a, b *corev1.Pod) int {
		return cmp.Or(rank(b)-rank(a), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// fit reports whether a pod has a revision that may get traffic.
func (c census) fit(pod *corev1.Pod) bool {
	set := c.SetOf(pod)
	return Labelled(pod) || set != nil && MakesLabelled(set)
}

func (c census) serves(pod *corev1.Pod) bool { return kube.PodReady(pod) && c.fit(pod) }

// at returns what a size means for its pods.
func (c census) at(size int32, apexes apexes) Side {
	staying := c.running[:min(len(c.running), int(size))]
	return Side{
		Size: size, Leave: c.running[len(staying):], Join: filter(staying, func(pod *corev1.Pod) bool { return c.fit(pod) && !Labelled(pod) }),
		Ready: count(staying, c.serves), Serving: count(c.running, apexes.anyLists),
	}
}

func filter[T any](all []T, wanted func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(one T) bool { return !wanted(one) })
}

func count(pods []*corev1.Pod, wanted func(*corev1.Pod) bool) int32 {
	return int32(len(filter(pods, wanted)))
}

// apexes are the entrances whose apex leads to either copy.
type apexes []*snapshot.Snapshot

// LeadsToACopy reports whether an entrance's apex leads to the pods of either copy, and so must lead to both while they roll.
func LeadsToACopy(entrance *snapshot.Snapshot) bool {
	return (entrance.ApexBorrowed() || entrance.ApexOnTarget()) && entrance.Apex.Spec.Type != corev1.ServiceTypeExternalName
}

// EachApex reports whether something holds for each of those.
func EachApex(app *snapshot.Snapshot, holds func(*snapshot.Snapshot) bool) bool {
	return !slices.ContainsFunc(app.Entrances(), func(entrance *snapshot.Snapshot) bool { return LeadsToACopy(entrance) && !holds(entrance) })
}

func (a apexes) allList(pod *corev1.Pod) bool {
	return !slices.ContainsFunc(a, func(entrance *snapshot.Snapshot) bool { return !entrance.Endpoints.Apex.Has(pod.UID) })
}

func (a apexes) anyLists(pod *corev1.Pod) bool {
	return slices.ContainsFunc(a, func(entrance *snapshot.Snapshot) bool { return entrance.Endpoints.Apex.Has(pod.UID) })
}

// RollOf decides for a plan that rolls, and that has both copies. Size is the target's.
func RollOf(app *snapshot.Snapshot, asked policy.Policy, size Size, now time.Time) Roll {
	rolling, apexes := app.Plan.Status.Rolling, apexes(filter(app.Entrances(), LeadsToACopy))
	r := Roll{Back: rolling.Direction == v1alpha1.DirectionToPrimary, Size: size.Pods, Need: min(size.Pods, max(size.Peak, 1))}
	old, fresh := censusOf(app.Sides.Primary), censusOf(app.Sides.Target)
	if r.Back {
		old, fresh, r.Size, r.Need = fresh, old, rolling.Size, rolling.Size
	}
	r.Admission = max(snapshot.UsualAdmission, time.Duration(rolling.AdmissionSeconds)*time.Second, asked.Drain)
	r.Limits = LimitsOf(app, asked, app.Sides.Budgets, r.Size)
	r.Old, r.New = old.at(old.Size(), apexes), fresh.at(fresh.Size(), apexes)
	r.Stopping, r.Nodeless = old.stopping+fresh.stopping > 0, fresh.nodeless > 0

	// spare is for how many more pods the quotas have room. One that cannot be read shows only by its refusal.
	pod := room.PodOf(fresh.Template(), slices.Concat(fresh.running, old.running))
	spare, _ := pod.Spare(app.Sides.Quotas, 2*r.Size)
	full := spare == 0 || len(app.Sides.Quotas) == 0 && RefusedByQuota(fresh)
	roomy := !r.Nodeless && !RefusedByQuota(fresh) && spare >= r.Size-fresh.Size()
	// Batches are for a lack of room. An old side that is not settled can only go as a whole.
	allAtOnce := rolling.Balancer && asked.Strategy != policy.Rolling && roomy && old.Size() >= r.Need
	if allAtOnce || !Settled(old.Copy) {
		r.Limits.Surge = max(r.Limits.Surge, r.Size, old.Size())
	}

	serving := r.countServing(fresh, apexes, rolling, now)
	oldSize := max(0, r.Size-serving)
	// No pod is given up for a copy that has room, and has yet to show that it can start one.
	if serving > 0 && !allAtOnce || full && !roomy || r.Nodeless || r.Limits.Surge == 0 {
		oldSize = max(0, oldSize-r.Limits.Unavailable)
	}
	// A ReplicaSet that has yet to stop the last batch could not tell that from the next, and might stop pods that have not drained.
	behind, wanted := int32(len(old.running)) > old.Size() && Settled(old.Copy), oldSize
	if oldSize > old.Size() || behind || allAtOnce && oldSize > 0 || !EachApex(app, (*snapshot.Snapshot).ApexOnBoth) {
		oldSize = old.Size()
	}

	// The old side makes up for pods that fail, and those give up their room if it is needed.
	starting := count(fresh.running, func(pod *corev1.Pod) bool { return fresh.fit(pod) && workload.Starting(pod, now) })
	failing, refused := int32(len(fresh.running))-count(fresh.running, fresh.serves)-starting, fresh.missing > 0 && failedToCreate(fresh) != nil && !r.Stopping
	r.Failing = failing > 0
	coming := starting
	if !refused {
		coming += fresh.missing
	}
	yields := r.Failing && old.Size()+fresh.Size() > r.Size+r.Limits.Surge || (r.Failing || refused) && old.missing+old.nodeless > 0 && oldSize == old.Size()
	// Over several ReplicaSets, a smaller size would stop pods that serve.
	yields = yields && Settled(fresh.Copy)
	if owed := r.Need - r.Limits.Unavailable - r.New.Ready; old.Size() < owed && (yields || old.Size()+coming < owed) {
		oldSize = owed
	}

	// It asks for no pod that a quota would refuse, and leaves the room that the old side is waiting for.
	if failedToCreate(old) == nil || RefusedByQuota(old) {
		spare -= max(0, oldSize-int32(len(old.running)))
	}
	existing := max(oldSize, old.Size(), int32(len(old.running))) + int32(len(fresh.running)) + old.stopping + fresh.stopping
	newSize := max(fresh.Size(), min(r.Size, int32(len(fresh.running))+min(spare, r.Size+r.Limits.Surge-existing, r.Size)))
	switch {
	case yields:
		newSize = r.New.Ready
	// Its ReplicaSet may stop those pods at any moment, so they must not be let in again.
	case len(r.New.Leave) > 0:
		newSize = fresh.Size()
	}

	r.Old, r.New = old.at(oldSize, apexes), fresh.at(newSize, apexes)
	// The pods of the next batch have left already, and are not let in again just for that wait.
	if behind {
		r.Old.Join = old.at(min(oldSize, max(wanted, r.Need-r.Limits.Unavailable-r.New.Ready)), apexes).Join
	}
	r.New.Serving, r.StillListed = serving, slices.ContainsFunc(r.Old.Leave, apexes.anyLists)
	r.Old.Retry, r.New.Retry = old.missing > 0 && failedToCreate(old) != nil && !full, fresh.missing > 0 && failedToCreate(fresh) != nil && spare > 0
	r.Starved = (full || spare <= 0) && r.New.Ready == int32(len(fresh.running))
	return r
}

// countServing counts the new side's pods that can stand in for the old side's, and notes what the others wait for.
func (r *Roll) countServing(fresh census, apexes apexes, rolling *v1alpha1.Rolling, now time.Time) (serving int32) {
	for _, pod := range filter(fresh.running[:len(fresh.running)-len(r.New.Leave)], fresh.serves) {
		switch at := r.admittedAt(pod, rolling, now); {
		case !Labelled(pod) || !apexes.allList(pod):
			r.Unlisted = true
		case !at.After(now):
			serving++
		case r.AdmitsAt.IsZero() || at.Before(r.AdmitsAt):
			r.AdmitsAt = at
		}
	}
	// As in a Deployment's own rollout, a pod serves at once, and stands in for another only after minReadySeconds.
	if deployment := fresh.Object().(*appsv1.Deployment); deployment.Spec.MinReadySeconds > 0 {
		return min(serving, deployment.Status.AvailableReplicas)
	}
	return serving
}

// admittedAt is when the balancer uses a pod that is ready.
func (r *Roll) admittedAt(pod *corev1.Pod, rolling *v1alpha1.Rolling, now time.Time) time.Time {
	if !rolling.Balancer {
		return time.Time{}
	}
	joined := now
	if rolling.JoinedAt != nil {
		joined = rolling.JoinedAt.Time
	}
	// A gate says nothing of a Service that came to select the pod later, or that let it go for a while.
	if len(rolling.Gates) > 0 && !pod.CreationTimestamp.Time.Before(joined.Truncate(time.Second)) &&
		!slices.ContainsFunc(rolling.Gates, func(gate string) bool { return !passed(pod, gate) }) {
		return time.Time{}
	}
	return slices.MaxFunc([]time.Time{joined, kube.ReadySince(pod)}, time.Time.Compare).Add(r.Admission)
}

// passed reports whether a gate shows that the pod is healthy. GKE also opens its gate for a pod in no group, and after a timeout.
// https://github.com/kubernetes/ingress-gce/blob/master/pkg/neg/readiness/reflector.go
func passed(pod *corev1.Pod, gate string) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return string(c.Type) == gate && c.Status == corev1.ConditionTrue && (gate != snapshot.NEGGate || strings.Contains(c.Message, "has become Healthy"))
	})
}

// String says how many pods serve on each side.
func (r Roll) String() string {
	primary, target := r.Old.Serving, r.New.Serving
	if r.Back {
		primary, target = target, primary
	}
	return fmt.Sprintf("serving: %d on the primary, %d on the target", primary, target)
}

// BackOnPrimary reports whether the way back has nothing more to replace.
func BackOnPrimary(app *snapshot.Snapshot) bool {
	return app.Target == nil || app.Target.Size() == 0 && len(app.Sides.Target.Pods) == 0 ||
		EachApex(app, (*snapshot.Snapshot).ApexOnPrimary) && primaryPods(app) >= app.Plan.Status.Rolling.Size
}
