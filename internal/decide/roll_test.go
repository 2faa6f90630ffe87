package decide_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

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

// The letters with which a row describes one pod each. All but the last are of a ReplicaSet that makes labelled pods.
const (
	serving       = 'S' // Ready, labelled and listed by the apex for two minutes.
	fresh         = 'N' // The same, for ten seconds.
	gated         = 'G' // The same, with the gate of a balancer that has admitted it.
	labelled      = 'L' // Ready and labelled, but not listed yet.
	failing       = 'F' // Labelled, and no longer ready.
	ready         = 'r' // Ready, without the label.
	withdrawn     = 'w' // Ready, and marked to leave.
	starting      = 'n'
	unschedulable = 'u'
	stopping      = 'x'
	otherRevision = 'o'

	gate = "target-health.elbv2.k8s.aws/web"
)

var now = f.Start.Add(2 * time.Minute)

func setOf(deployment, hash string, pods int32, labelled bool) *appsv1.ReplicaSet {
	set := &appsv1.ReplicaSet{ObjectMeta: f.Meta(deployment + "-" + hash), Spec: appsv1.ReplicaSetSpec{Replicas: &pods}}
	if set.UID = types.UID(set.Name); labelled {
		set.Spec.Template.Labels = map[string]string{v1alpha1.ServingLabel: f.Name}
	}
	return set
}

func podsFrom(deployment, letters string) (pods []*corev1.Pod) {
	for i, letter := range letters {
		pod, hash, since := &corev1.Pod{ObjectMeta: f.Meta(fmt.Sprintf("%c%d", letter, i))}, "current", metav1.NewTime(f.Start)
		if letter == otherRevision {
			hash = "other"
		}
		if strings.ContainsRune("NGn", letter) {
			since = metav1.NewTime(now.Add(-10 * time.Second))
		}
		pod.UID, pod.CreationTimestamp, pod.Labels = types.UID(deployment+pod.Name), since, map[string]string{}
		pod.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", UID: types.UID(deployment + "-" + hash), Controller: new(true)}}
		switch letter {
		case serving, fresh, labelled, ready, otherRevision, withdrawn:
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: since}}
		case gated:
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: since}, {Type: gate, Status: corev1.ConditionTrue}}
		case failing:
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now)}}
		case unschedulable:
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
		}
		switch letter {
		case ready, otherRevision:
		case withdrawn:
			kube.Annotate(pod, v1alpha1.LeavingAnnotation, "")
		case stopping:
			pod.DeletionTimestamp = new(metav1.NewTime(f.Start))
		default:
			pod.Labels[v1alpha1.ServingLabel] = f.Name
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
	// surplus counts the primary's pods that its ReplicaSet has yet to stop.
	surplus        int32
	quota          int64
	back, balancer bool
	// spec edits the target's.
	spec func(*appsv1.DeploymentSpec)
}

func (r rolling) decide(t *testing.T) decide.Roll {
	size := func(letters string) int32 { return int32(len(letters) - strings.Count(letters, string(stopping))) }
	progress := &v1alpha1.Rolling{
		Direction: v1alpha1.DirectionToTarget, Begun: true, Balancer: r.balancer, Gates: []string{gate}, JoinedAt: new(metav1.NewMicroTime(f.Start)),
	}
	if r.back {
		progress.Direction, progress.Size = v1alpha1.DirectionToPrimary, 4
	}
	app := f.New(t, f.Deleted, peak(4), f.PrimaryPods(0, size(r.primary)-r.surplus), f.TargetPods(0, size(r.target)), func(a *f.App) {
		a.Apex.Spec.Selector, a.Plan.Status.Rolling = map[string]string{v1alpha1.ServingLabel: f.Name}, progress
		if r.spec != nil {
			r.spec(&a.Target.Spec)
		}
	}).Observe()

	app.Sides.Primary = snapshot.Copy{Workload: app.Primary, Pods: podsFrom(f.Primary, r.primary), Sets: []*appsv1.ReplicaSet{setOf(f.Primary, "current", 1, true)}}
	app.Sides.Target = snapshot.Copy{Workload: app.Target, Pods: podsFrom(f.Name, r.target), Sets: []*appsv1.ReplicaSet{setOf(f.Name, "current", 1, true)}}
	app.Endpoints.Apex = sets.New[types.UID]()
	for _, pod := range slices.Concat(app.Sides.Primary.Pods, app.Sides.Target.Pods) {
		if strings.ContainsAny(pod.Name[:1], "SNG") {
			app.Endpoints.Apex.Insert(pod.UID)
		}
	}
	if r.quota > 0 {
		app.Sides.Quotas = podQuota(int64(len(r.primary+r.target)), r.quota)
	}
	asked := policy.Policy{MaxSurge: intstr.FromInt32(r.surge), MaxUnavailable: intstr.FromInt32(r.unavailable)}
	return decide.RollOf(app, asked, decide.Size{Pods: 4, Peak: 4}, now)
}

// summary names the two sizes, and then only what is to be done.
func summary(roll decide.Roll) string {
	parts := []string{fmt.Sprintf("old %d, new %d", roll.Old.Size, roll.New.Size)}
	for i, pods := range [][]*corev1.Pod{roll.Old.Join, roll.New.Join, roll.Old.Leave, roll.New.Leave} {
		for _, pod := range pods {
			parts = append(parts, []string{"stay ", "join ", "leave ", "drop "}[i]+pod.Name)
		}
	}
	for i, set := range []bool{roll.Unlisted, roll.Starved && !roll.Stopping && len(roll.Old.Leave) == 0, roll.Nodeless} {
		if set {
			parts = append(parts, []string{"unlisted", "starved", "nodeless"}[i])
		}
	}
	if !roll.AdmitsAt.IsZero() {
		parts = append(parts, "admitted in "+roll.AdmitsAt.Sub(now).String())
	}
	return strings.Join(parts, ", ")
}

func TestRollOf(t *testing.T) {
	slow := func(spec *appsv1.DeploymentSpec) { spec.MinReadySeconds = 60 }
	for name, c := range map[string]struct {
		rolling
		want string
	}{
		"the first batch":                    {rolling{primary: "SSSS"}, "old 4, new 1"},
		"a batch of max-surge":               {rolling{primary: "SSSS", surge: 3}, "old 4, new 3"},
		"no larger than the quota allows":    {rolling{primary: "SSSS", surge: 3, quota: 6}, "old 4, new 2"},
		"no larger than the size":            {rolling{primary: "SSSS", surge: 9}, "old 4, new 4"},
		"a pod that starts replaces none":    {rolling{primary: "SSSS", target: "n"}, "old 4, new 1"},
		"an older one joins first":           {rolling{primary: "SSSS", target: "r"}, "old 4, new 1, join r0, unlisted"},
		"and must be listed":                 {rolling{primary: "SSSS", target: "L"}, "old 4, new 1, unlisted"},
		"and available":                      {rolling{primary: "SSSS", target: "S", spec: slow}, "old 4, new 1"},
		"before another leaves":              {rolling{primary: "SSSS", target: "S"}, "old 3, new 1, leave S3"},
		"the one that drains is the one":     {rolling{primary: "wSSS", target: "S"}, "old 3, new 1, leave w0"},
		"unless another is not ready":        {rolling{primary: "wFSS", target: "S"}, "old 3, new 1, stay w0, leave F1"},
		"a stopping pod keeps its room":      {rolling{primary: "SSSx", target: "S"}, "old 3, new 1"},
		"a batch waits for the last to stop": {rolling{primary: "SSSw", target: "SS", surplus: 1}, "old 3, new 2, leave w3"},
		"and a pod that has left stays out":  {rolling{primary: "SSww", target: "SS", surplus: 1}, "old 3, new 2, leave w3"},
		"the next batch":                     {rolling{primary: "SSS", target: "S"}, "old 3, new 2"},
		"another revision never joins":       {rolling{primary: "SSSS", target: "o"}, "old 4, new 1"},
		"the end":                            {rolling{target: "SSSS"}, "old 0, new 4"},

		"no room":                           {rolling{primary: "SSSS", quota: 4}, "old 4, new 0, starved"},
		"max-unavailable makes some":        {rolling{primary: "SSSS", quota: 4, unavailable: 1}, "old 3, new 0, leave S3"},
		"and no more than that":             {rolling{primary: "SSS", target: "n", quota: 4, unavailable: 1}, "old 3, new 1"},
		"with room, a pod must start first": {rolling{primary: "SSSS", surge: 1, unavailable: 1}, "old 4, new 1"},
		"pods without a node go on waiting": {rolling{primary: "SSSS", target: "Suuu"}, "old 3, new 4, leave S3, nodeless"},

		"a replacement is waited for":             {rolling{primary: "SS", target: "Sn"}, "old 2, new 3"},
		"the primary makes up for a failure":      {rolling{primary: "SS", target: "SF"}, "old 3, new 2"},
		"unless max-unavailable excuses it":       {rolling{primary: "SS", target: "SF", surge: 1, unavailable: 1}, "old 2, new 3"},
		"failed pods give up the room it needs":   {rolling{primary: "SSSu", target: "FF"}, "old 4, new 0, drop F0, drop F1"},
		"and do not go beyond max-surge":          {rolling{primary: "SSSS", target: "FF"}, "old 4, new 0, drop F0, drop F1"},
		"a drained pod is needed after all":       {rolling{primary: "SSSw", target: "F"}, "old 4, new 1, stay w3"},
		"the primary makes up for a shrinking":    {rolling{primary: "SS", target: "S"}, "old 3, new 2"},
		"and is first in line for a quota's room": {rolling{primary: "SS", target: "S", quota: 4}, "old 3, new 1, starved"},

		"a balancer and room need no batches": {rolling{primary: "SSSS", balancer: true}, "old 4, new 4"},
		"a balancer without room does":        {rolling{primary: "SSSS", balancer: true, quota: 6}, "old 4, new 1"},
		"a balancer gets its time":            {rolling{primary: "SSSS", target: "N", balancer: true, quota: 5}, "old 4, new 1, starved, admitted in 50s"},
		"for every pod":                       {rolling{primary: "SSSS", target: "SSSN", balancer: true}, "old 4, new 4, admitted in 50s"},
		"unless a gate shows it":              {rolling{primary: "SSSS", target: "SSSG", balancer: true}, "old 0, new 4, leave S0, leave S1, leave S2, leave S3"},

		"back, a drained pod serves again": {rolling{primary: "SSw", target: "SS", back: true}, "old 2, new 3, join w2, unlisted"},
		"back, the target shrinks":         {rolling{primary: "SSS", target: "SS", back: true}, "old 1, new 3, leave S1"},
		"back, a starting pod goes first":  {rolling{primary: "SS", target: "nSS", back: true}, "old 2, new 2, leave n0"},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, summary(c.decide(t))) })
	}
}

func TestWhichReplicaSetsGetTheLabel(t *testing.T) {
	target := f.New(t, f.Deleted).Observe().Target
	// Each letter is a ReplicaSet: c has the target's template, and o another. A capital has pods, and a following + the label.
	for _, c := range []struct {
		sets            string
		trust           decide.Trust
		toLabel         int
		settled, paused bool
	}{
		{"c o", decide.CurrentRevision, 1, false, false},
		{"c o", decide.NoRevision, 0, false, true},
		{"c+ o", decide.NoRevision, 0, true, true},
		{"O+", decide.CurrentRevision, 0, true, true},
		{"o+", decide.CurrentRevision, 0, false, false},
		{"C O", decide.CurrentRevision, 1, false, false},
		{"C O", decide.AnyRevision, 2, false, false},
		{"C O+", decide.NoRevision, 0, false, true},
		{"C+ O+", decide.NoRevision, 0, false, false},
	} {
		side := snapshot.Copy{Workload: target}
		for word := range strings.FieldsSeq(c.sets) {
			set := setOf(f.Name, word, 0, false)
			if set.Spec.Template = *target.Template(); strings.ContainsAny(word, "oO") {
				set.Spec.Template.Spec.Containers[0].Image = "other"
			}
			if strings.ContainsAny(word, "CO") {
				set.Spec.Replicas = new(int32(1))
			}
			if strings.HasSuffix(word, "+") {
				set.Spec.Template.Labels[v1alpha1.ServingLabel] = f.Name
			}
			side.Sets = append(side.Sets, set)
		}
		assert.Len(t, decide.ToLabel(side, c.trust), c.toLabel, "%+v", c)
		assert.Equal(t, c.settled, decide.Settled(side), "%+v", c)
		assert.Equal(t, c.paused, decide.StaysPaused(side, c.trust), "%+v", c)
	}
}
