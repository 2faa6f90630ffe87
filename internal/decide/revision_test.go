package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/flagger"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/snapshot"
	f "github.com/canary-revert/revert/internal/testonly/fixture"
	"github.com/canary-revert/revert/internal/workload"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// survivor is a Revision in short. Image and mounts describe its template.
type survivor struct {
	restore       bool
	image, mounts string
	setAside      string
	clones        int
	block         v1alpha1.Reason
}

func summarize(revision decide.Revision) survivor {
	if revision.Block != nil {
		return survivor{block: revision.Block.Reason}
	}
	found := survivor{restore: revision.Restore, setAside: strings.Join(revision.SetAside, ", "), clones: len(revision.Clones)}
	if revision.Template != nil {
		found.image = revision.Template.Spec.Containers[0].Image
		for _, config := range workload.Configs(revision.Template) {
			found.mounts = config.Name
			if len(revision.Clones) > 0 && revision.Clones[0].GetName() == config.Name {
				found.mounts = "the clone"
			}
		}
	}
	return found
}

func manager(name, field string, age time.Duration) metav1.ManagedFieldsEntry {
	entry := metav1.ManagedFieldsEntry{Manager: name, Time: new(metav1.NewTime(f.Start.Add(-age))), FieldsV1: &metav1.FieldsV1{}}
	entry.FieldsV1.SetRawBytes(fmt.Appendf(nil, `{"f:spec": {"f:%s": {}}}`, field))
	return entry
}

func fingerprintWith(a *f.App, image string) string {
	template := a.Target.Spec.Template.DeepCopy()
	template.Spec.Containers[0].Image = image
	return workload.Fingerprint(template)
}

// restored has V1 written to the target, so many generations ago.
func restored(generations int64, undone int32) f.Option {
	return func(a *f.App) {
		a.Target.Generation = 10
		a.Plan.Status.Restoration = &v1alpha1.Restoration{Restored: fingerprintWith(a, f.V1), Generation: 10 - generations, Undone: undone}
	}
}

// mirrored has admission turn V1 into the mirror's image.
func mirrored(a *f.App) {
	f.TargetImage("mirror/" + f.V1)(a)
	a.Plan.Status.Admission = &v1alpha1.Admission{Sent: fingerprintWith(a, f.V1), Stored: fingerprintWith(a, "mirror/"+f.V1)}
}

func newCanary(a *f.App) { a.Canary.Status.LastPromotedSpec = "" }

func neverPromoted(a *f.App) {
	newCanary(a)
	a.Plan.Status.Canary.Promoted = false
}

func promoting(a *f.App) {
	a.Primary.Spec.Template.Spec.Containers[0].Image = f.V2
	f.TargetImage(f.V2)(a)
}

func promotionFailed(a *f.App) {
	f.All(promoting, f.InPhase(flaggerv1.CanaryPhaseFailed))(a)
	a.Canary.Status.CanaryWeight = 100
}

func knative(latest string) f.Option {
	return f.All(f.TargetKind("serving.knative.dev/v1", "Service"), func(a *f.App) {
		service := kube.Unstructured(workload.KnativeService)
		service.SetNamespace(f.Namespace)
		service.SetName(f.Name)
		kube.Annotate(service, flagger.PrimaryRevision, "web-1")
		service.Object["status"] = map[string]any{"latestCreatedRevisionName": latest}
		a.Others = append(a.Others, service)
	})
}

func evidenceOf(t *testing.T, cluster *f.Cluster, app *snapshot.Snapshot) (evidence snapshot.Evidence) {
	if app.Target != nil && app.Primary != nil {
		var err error
		evidence, err = cluster.Reader.Evidence(t.Context(), app, f.Start)
		require.NoError(t, err)
	}
	return evidence
}

func TestRevisionOf(t *testing.T) {
	var (
		latest, promoted = f.Annotated("revision", "latest"), f.Annotated("revision", "promoted")
		givingUp         = f.TimedOut("release")
		flux             = manager("kustomize-controller", "template", time.Hour)

		unchanged = survivor{}
		backToV1  = survivor{restore: true, image: f.V1, setAside: "image " + f.V2}
		unsafe    = survivor{block: v1alpha1.ReasonNoSafeRevision}
		managed   = survivor{block: v1alpha1.ReasonRevisionManaged}
		selector  = survivor{restore: true, setAside: "selector"}
	)
	cloned := func(kind string) survivor {
		return survivor{restore: true, image: f.V1, mounts: "the clone", setAside: "data of " + kind + "/settings", clones: 1}
	}
	for name, c := range map[string]struct {
		app     f.Option
		manager metav1.ManagedFieldsEntry
		// stuck has the primary serve with older pods, of V1.
		stuck bool
		want  survivor
	}{
		"already promoted":                {app: f.Idle, want: unchanged},
		"rejected":                        {app: f.Rejected, want: backToV1},
		"in analysis":                     {app: f.All(f.InPhase(flaggerv1.CanaryPhaseProgressing), f.TargetImage(f.V2)), want: backToV1},
		"latest":                          {app: f.All(f.Rejected, latest), want: unchanged},
		"never promoted":                  {app: f.All(f.TargetImage(f.V2), neverPromoted, f.ApexOnTarget), want: unchanged},
		"only the apex shows a promotion": {app: f.All(f.TargetImage(f.V2), neverPromoted), want: backToV1},
		"only the plan shows a promotion": {app: f.All(f.TargetImage(f.V2), newCanary, f.ApexOnTarget), want: backToV1},
		"a DaemonSet":                     {app: f.All(f.Rejected, f.DaemonSets), want: backToV1},
		"a stopped DaemonSet": {app: f.All(f.DaemonSets, func(a *f.App) {
			a.Target.Spec.Template.Spec.NodeSelector = map[string]string{flagger.ScaleToZero: "true"}
		}), want: unchanged},

		"no primary":                       {app: f.NoPrimary, want: unchanged},
		"no primary, rejected":             {app: f.All(f.Rejected, f.NoPrimary), want: unsafe},
		"no primary, already restored":     {app: f.All(f.InPhase(flaggerv1.CanaryPhaseFailed), restored(1, 0), f.NoPrimary), want: unchanged},
		"no primary pod, rejected":         {app: f.All(f.Rejected, f.PrimaryPods(0, 4)), want: unsafe},
		"no primary pod, giving up":        {app: f.All(f.Rejected, f.PrimaryPods(0, 4), givingUp), want: backToV1},
		"no primary pod, nothing rejected": {app: f.All(f.TargetImage(f.V2), f.PrimaryPods(0, 4)), want: backToV1},

		"a copy that is the same":      {app: f.Mounts("ConfigMap", "a", "a"), want: unchanged},
		"a copy that is gone":          {app: f.Mounts("ConfigMap", "a", ""), want: unchanged},
		"the same copy, another image": {app: f.All(f.Rejected, f.Mounts("ConfigMap", "a", "a")), want: survivor{restore: true, image: f.V1, mounts: "settings", setAside: "image " + f.V2}},
		"a changed ConfigMap":          {app: f.Mounts("ConfigMap", "b", "a"), want: cloned("ConfigMap")},
		"a deleted ConfigMap":          {app: f.Mounts("ConfigMap", "", "a"), want: cloned("ConfigMap")},
		"a changed Secret":             {app: f.Mounts("Secret", "b", "a"), want: survivor{block: v1alpha1.ReasonSecretChanged}},
		"a changed Secret, promoted":   {app: f.All(f.Mounts("Secret", "b", "a"), promoted), want: cloned("Secret")},
		"a changed Secret, giving up":  {app: f.All(f.Mounts("Secret", "b", "a"), givingUp), want: cloned("Secret")},
		"configuration is not tracked": {app: f.All(f.Mounts("Secret", "b", "a"), func(a *f.App) { a.Settings.TrackConfigs = false }), want: unchanged},
		"a copy without its owners":    {app: f.All(f.Mounts("ConfigMap", "b", "a"), func(a *f.App) { a.Others[1].SetOwnerReferences(nil) }), want: cloned("ConfigMap")},
		"the user's own object is called primary": {app: f.All(f.Mounts("ConfigMap", "b", "a"), func(a *f.App) {
			a.Target.Spec.Template.Spec.Volumes = a.Primary.Spec.Template.Spec.Volumes
		}), want: unchanged},

		"admission's edit":                 {app: mirrored, want: unchanged},
		"a rollout after admission's edit": {app: f.All(mirrored, f.TargetImage(f.V2)), want: backToV1},

		"Flux has the template":            {app: f.Rejected, manager: flux, want: managed},
		"Flux has only the replicas":       {app: f.Rejected, manager: manager("kustomize-controller", "replicas", 0), want: backToV1},
		"Flux has the promoted template":   {app: f.Idle, manager: flux, want: unchanged},
		"Flux is overruled":                {app: f.All(f.Rejected, promoted), manager: flux, want: backToV1},
		"Flux does not stop giving up":     {app: f.All(f.Rejected, givingUp), manager: flux, want: backToV1},
		"a person has the template":        {app: f.Rejected, manager: manager("kubectl", "template", 0), want: backToV1},
		"undone once":                      {app: f.All(f.Rejected, restored(2, 0)), want: backToV1},
		"undone twice":                     {app: f.All(f.Rejected, restored(2, 1)), want: managed},
		"recorded again but never written": {app: f.All(f.Rejected, restored(1, 1)), want: backToV1},

		"a stuck primary, and a target that serves":    {app: f.All(promoting, f.TargetPods(2, 2)), stuck: true, want: unchanged},
		"a stuck primary, and a stopped target":        {app: promoting, stuck: true, want: backToV1},
		"a stuck primary, and a third revision":        {app: f.All(promoting, f.TargetImage("web:v3"), f.TargetPods(2, 2)), stuck: true, want: survivor{restore: true, image: f.V1, setAside: "image web:v3"}},
		"a failed promotion, and a target that serves": {app: f.All(promotionFailed, f.Istio(100), f.TargetImage(f.V2), f.TargetPods(2, 2)), want: unchanged},
		"a failed promotion, and a later edit": {
			app: f.All(promotionFailed, f.Istio(100), f.TargetImage("web:v3"), f.TargetPods(2, 2)), want: survivor{restore: true, image: f.V2, setAside: "image web:v3"},
		},
		"a failed promotion, and a stopped target": {app: f.All(promotionFailed, f.TargetImage("web:v3")), want: survivor{restore: true, image: f.V2, setAside: "image web:v3"}},

		"a promoted Service":                       {app: f.ServiceTarget("v1"), want: unchanged},
		"an unpromoted Service":                    {app: f.ServiceTarget("v2"), want: selector},
		"a Service that Argo CD has":               {app: f.ServiceTarget("v2"), manager: manager("argocd-controller", "selector", 0), want: managed},
		"a Service, Argo CD overruled":             {app: f.All(f.ServiceTarget("v2"), promoted), manager: manager("argocd-controller", "selector", 0), want: selector},
		"a Service that is undone twice":           {app: f.All(restored(0, 2), f.ServiceTarget("v2")), want: managed},
		"a rejected Service, no clone":             {app: f.All(f.Rejected, f.ServiceTarget("v2"), f.NothingGenerated), want: unsafe},
		"nor a restoration that was only recorded": {app: f.All(restored(0, 0), f.Rejected, f.ServiceTarget("v2"), f.NothingGenerated), want: unsafe},
		"a promoted Knative Service":               {app: knative("web-1"), want: unchanged},
		"an unpromoted Knative Service":            {app: knative("web-2"), manager: flux, want: survivor{restore: true, setAside: "revision web-2"}},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := f.New(t, f.Deleted, c.app)
			app := cluster.Observe()
			evidence := evidenceOf(t, cluster, app)
			if evidence.Managers = []metav1.ManagedFieldsEntry{c.manager}; c.stuck {
				evidence.Fallback = app.Primary.Template()
				evidence.Fallback.Spec.Containers[0].Image = f.V1
			}
			asked := policyOf(app)
			assert.Equal(t, c.want, summarize(decide.RevisionOf(app, evidence, asked.Revision, decide.ModeOf(app, asked, true) == decide.GiveUp)))
		})
	}
}

func TestCloneHasThePromotedDataAndGoesWithTheTarget(t *testing.T) {
	cluster := f.New(t, f.Deleted, f.Mounts("ConfigMap", "rejected", "promoted"))
	app := cluster.Observe()
	revision := decide.RevisionOf(app, evidenceOf(t, cluster, app), policy.Auto, false)
	require.Len(t, revision.Clones, 1)
	clone := revision.Clones[0].(*corev1.ConfigMap)
	assert.Equal(t, map[string]string{"key": "promoted"}, clone.Data)
	require.Len(t, clone.OwnerReferences, 1)
	assert.Equal(t, app.Target.Object().GetUID(), clone.OwnerReferences[0].UID)

	f.Update(cluster, f.Name, &appsv1.Deployment{}, func(target *appsv1.Deployment) { target.Spec.Template = *revision.Template })
	app = cluster.Observe()
	assert.True(t, decide.RevisionOf(app, evidenceOf(t, cluster, app), policy.Auto, false).Unchanged(), "the next pass must choose the same clone")
}
