package decide_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/snapshot"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// The letters with which a row describes one pod each.
const (
	serving       = 'S' // Ready, labelled and listed by the apex.
	labelled      = 'L' // Ready and labelled, but not listed yet.
	failing       = 'F' // Labelled, and no longer ready.
	ready         = 'r' // Ready, without the label.
	otherRevision = 'o' // The same, of another ReplicaSet.
	withdrawn     = 'w' // Ready, and marked to leave.
	starting      = 'n'
	unschedulable = 'u'
	stopping      = 'x'
)

func podsFrom(deployment, letters string) (pods []*corev1.Pod) {
	for i, letter := range letters {
		pod, hash := &corev1.Pod{ObjectMeta: f.Meta(fmt.Sprintf("%c%d", letter, i))}, "current"
		if letter == otherRevision {
			hash = "other"
		}
		pod.UID = types.UID(deployment + pod.Name)
		pod.Labels = map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: hash}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: deployment + "-" + hash, Controller: new(true)}}
		switch letter {
		case serving, labelled, ready, otherRevision, withdrawn:
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		case unschedulable:
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
		}
		switch letter {
		case serving, labelled, failing:
			pod.Labels[v1alpha1.ServingLabel] = f.Name
		case withdrawn:
			kube.Annotate(pod, v1alpha1.LeavingAnnotation, "")
		case stopping:
			pod.DeletionTimestamp = new(metav1.NewTime(f.Start))
		}
		pods = append(pods, pod)
	}
	return pods
}

func podQuota(used, hard int64) []corev1.ResourceQuota {
	pods := func(count int64) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(count, resource.DecimalSI)}
	}
	return []corev1.ResourceQuota{{ObjectMeta: f.Meta("pods"), Spec: corev1.ResourceQuotaSpec{Hard: pods(hard)}, Status: corev1.ResourceQuotaStatus{Hard: pods(hard), Used: pods(used)}}}
}

// rolling is an application of four pods whose apex is shared.
type rolling struct {
	primary, target    string
	surge, unavailable int32
	quota              int64
	back, unproven     bool
	// spec edits the target's.
	spec func(*appsv1.DeploymentSpec)
}

func (r rolling) decide(t *testing.T) (*snapshot.Snapshot, decide.Roll) {
	size := func(letters string) int32 { return int32(len(letters) - strings.Count(letters, string(stopping))) }
	progress := &v1alpha1.Rolling{Direction: v1alpha1.DirectionToTarget, Begun: true}
	if r.back {
		progress.Direction, progress.Size = v1alpha1.DirectionToPrimary, 4
	}
	app := f.New(t, f.Deleted, peak(4), f.PrimaryPods(0, size(r.primary)), f.TargetPods(0, size(r.target)), func(a *f.App) {
		a.Apex.Spec.Selector, a.Plan.Status.Rolling = map[string]string{v1alpha1.ServingLabel: f.Name}, progress
		if r.spec != nil {
			r.spec(&a.Target.Spec)
		}
	}).Observe()

	sides := snapshot.Sides{Primary: podsFrom(f.Primary, r.primary), Target: podsFrom(f.Name, r.target), Current: sets.New(f.Name + "-current")}
	app.Endpoints.Apex = sets.New[types.UID]()
	for _, pod := range append(podsFrom(f.Primary, r.primary), sides.Target...) {
		if pod.Name[0] == serving {
			app.Endpoints.Apex.Insert(pod.UID)
		}
	}
	if r.quota > 0 {
		sides.Quotas = podQuota(int64(len(r.primary+r.target)), r.quota)
	}
	asked := policy.Policy{MaxSurge: intstr.FromInt32(r.surge), MaxUnavailable: intstr.FromInt32(r.unavailable)}
	return app, decide.RollOf(app, sides, asked, 4, !r.unproven)
}

// summary names the two sizes, and then only what is to be done.
func summary(roll decide.Roll) string {
	parts := []string{fmt.Sprintf("old %d, new %d", roll.OldSize, roll.NewSize)}
	for i, pods := range [][]*corev1.Pod{roll.Stay, roll.Join, roll.Leave} {
		for _, pod := range pods {
			parts = append(parts, []string{"stay ", "join ", "leave "}[i]+pod.Name)
		}
	}
	for i, set := range []bool{roll.Unlisted, roll.Starved, roll.Arrived()} {
		if set {
			parts = append(parts, []string{"unlisted", "starved", "arrived"}[i])
		}
	}
	return strings.Join(parts, ", ")
}

func TestRollOf(t *testing.T) {
	slow := func(spec *appsv1.DeploymentSpec) { spec.MinReadySeconds = 60 }
	for name, c := range map[string]struct {
		rolling
		want string
	}{
		"the first batch":                       {rolling{primary: "SSSS"}, "old 4, new 1"},
		"a batch of max-surge":                  {rolling{primary: "SSSS", surge: 3}, "old 4, new 3"},
		"no larger than the quota allows":       {rolling{primary: "SSSS", surge: 3, quota: 6}, "old 4, new 2"},
		"no larger than the size":               {rolling{primary: "SSSS", surge: 9}, "old 4, new 4"},
		"a pod that starts replaces none":       {rolling{primary: "SSSS", target: "n"}, "old 4, new 1"},
		"a ready one joins first":               {rolling{primary: "SSSS", target: "r"}, "old 4, new 1, join r0"},
		"and must be listed":                    {rolling{primary: "SSSS", target: "L"}, "old 4, new 1, unlisted"},
		"and available":                         {rolling{primary: "SSSS", target: "S", spec: slow}, "old 4, new 1"},
		"before another leaves":                 {rolling{primary: "SSSS", target: "S"}, "old 3, new 1, leave S3"},
		"the one that drains is the one":        {rolling{primary: "wSSS", target: "S"}, "old 3, new 1, leave w0"},
		"unless another is not ready":           {rolling{primary: "wFSS", target: "S"}, "old 3, new 1, stay w0, leave F1"},
		"a stopping pod keeps its room":         {rolling{primary: "SSSx", target: "S"}, "old 3, new 1"},
		"the next batch":                        {rolling{primary: "SSS", target: "S"}, "old 3, new 2"},
		"a replaced pod needs the label":        {rolling{primary: "SSr", target: "S"}, "old 3, new 2, stay r2"},
		"another revision never joins":          {rolling{primary: "SSSS", target: "o"}, "old 4, new 1, starved"},
		"nor one that is not proven":            {rolling{primary: "SSSS", target: "r", unproven: true}, "old 4, new 1, starved"},
		"no room":                               {rolling{primary: "SSSS", quota: 4}, "old 4, new 0, starved"},
		"max-unavailable makes some":            {rolling{primary: "SSSS", quota: 4, unavailable: 1}, "old 3, new 0, leave S3"},
		"and no more than that":                 {rolling{primary: "SSS", target: "n", quota: 4, unavailable: 1}, "old 3, new 1"},
		"pods without a node are taken back":    {rolling{primary: "SSSS", target: "Suuu"}, "old 3, new 1, leave S3"},
		"the end":                               {rolling{target: "SSSS"}, "old 0, new 4, arrived"},
		"back, a drained pod serves again":      {rolling{primary: "SSw", target: "SS", back: true}, "old 2, new 3, join w2"},
		"back, the target shrinks":              {rolling{primary: "SSS", target: "SS", back: true}, "old 1, new 3, leave S1"},
		"back, failing pods only take room":     {rolling{primary: "SS", target: "FFS", back: true}, "old 1, new 2, leave F0, leave F1"},
		"back, no new pod of the target serves": {rolling{primary: "SS", target: "SSr", back: true}, "old 2, new 2, leave r2"},
	} {
		t.Run(name, func(t *testing.T) {
			_, roll := c.decide(t)
			assert.Equal(t, c.want, summary(roll))
		})
	}
}

func TestFaltering(t *testing.T) {
	tolerant := func(spec *appsv1.DeploymentSpec) {
		spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxUnavailable: new(intstr.FromInt32(1))}
	}
	for name, c := range map[string]struct {
		rolling
		want string
	}{
		"it has replaced none":         {rolling{primary: "SSSS", target: "F"}, ""},
		"a new batch is slow":          {rolling{primary: "SS", target: "SSn"}, ""},
		"a stand-in fails":             {rolling{primary: "SS", target: "SF"}, "1 of the 2 pods that had replaced the primary's were ready"},
		"max-unavailable excuses it":   {rolling{primary: "SS", target: "SF", unavailable: 1}, ""},
		"its own strategy excuses one": {rolling{target: "SSSF", spec: tolerant}, ""},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, decide.Faltering(c.decide(t))) })
	}
}
