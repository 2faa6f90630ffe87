//go:build gitops

package e2e

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/localcluster"
	"github.com/canary-revert/revert/test/internal/observer"
	"github.com/canary-revert/revert/test/internal/sample"
)

func init() { withGitOps = true }

// syncer is a tool that applies a repository.
type syncer interface {
	// fetch has it see the last commit, and sync waits until it has applied that once more.
	fetch()
	sync()
	// uninstall deletes the Kustomization or the Application, and waits until that is gone.
	uninstall()
}

// underEachTool runs a test under Flux, and under Argo CD with each way of tracking.
func underEachTool(t *testing.T, options []option, test func(*repository)) {
	t.Parallel()
	tools := map[string]func(*repository) syncer{"flux": newFlux}
	for _, tracking := range localcluster.ArgoTrackings {
		tools["argo "+tracking] = newArgo(tracking)
	}
	for name, tool := range tools {
		t.Run(name, func(t *testing.T) { test(deployFromGit(t, tool, options...)) })
	}
}

// repository is a scenario whose application comes from Git.
type repository struct {
	*scenario
	syncer
	dir string
	// inGit holds the objects of the next commit. One that is nil is left out.
	inGit struct {
		Target  *appsv1.Deployment
		Service *corev1.Service
		Canary  *flaggerv1.Canary
		Others  []client.Object
	}
}

// deployFromGit commits the application, scales it to two pods by hand, and then commits the Canary.
func deployFromGit(t *testing.T, tool func(*repository) syncer, options ...option) *repository {
	r := &repository{scenario: describe(t, append([]option{func(s *scenario) { s.deployment().Spec.Replicas = nil }}, options...)...), dir: t.TempDir()}
	r.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace}})
	r.git("init", "--initial-branch=main")
	r.inGit.Target, r.inGit.Service, r.inGit.Others = r.deployment().DeepCopy(), r.Service.DeepCopy(), r.Others
	r.write()
	r.syncer = tool(r)
	r.fetch()
	r.sync()
	if r.inGit.Target.Spec.Replicas == nil {
		update(r.scenario, r.deployment(), func(target *appsv1.Deployment) { target.Spec.Replicas = new(int32(2)) })
	}
	if r.Target = get(r.scenario, r.Target); r.Service != nil {
		r.Service = get(r.scenario, r.Service)
	}

	r.inGit.Canary = r.Canary.DeepCopy()
	r.commit()
	await(r.scenario, r.Canary, "its creation", func(*flaggerv1.Canary) bool { return true })
	r.awaitPhase(flaggerv1.CanaryPhaseInitialized)
	r.awaitGuarded()
	r.sync()
	r.awaitPrimaryServes()
	return r
}

func (r *repository) git(args ...string) string {
	r.t.Helper()
	return strings.TrimSpace(r.command("git", append([]string{"-C", r.dir, "-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...).exits(0))
}

func (r *repository) head() string { return r.git("rev-parse", "HEAD") }

func (r *repository) write() {
	objects := append([]client.Object{r.inGit.Target}, r.inGit.Others...)
	if r.inGit.Service != nil {
		objects = append(objects, r.inGit.Service)
	}
	if r.inGit.Canary != nil {
		objects = append(objects, r.inGit.Canary)
	}
	var manifests []byte
	for _, obj := range objects {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj.DeepCopyObject())
		r.must(err)
		manifest := &unstructured.Unstructured{Object: fields}
		manifest.SetGroupVersionKind(kube.KindOf(obj))
		delete(fields, "status")
		unstructured.RemoveNestedField(fields, "spec", "autoscalerRef", "primaryScalerQueries") // Flagger's type makes a null of it.
		encoded, err := yaml.Marshal(manifest)
		r.must(err)
		manifests = append(append(manifests, "---\n"...), encoded...)
	}
	r.must(os.WriteFile(filepath.Join(r.dir, "app.yaml"), manifests, 0o600))
	r.git("add", ".")
	r.git("commit", "--message=change")
}

func (r *repository) commit() {
	r.write()
	r.fetch()
}

// edit commits a change to one of the objects in Git, and waits until the cluster's has changed.
func (r *repository) edit(obj client.Object, change func()) {
	before := get(r.scenario, obj)
	change()
	r.commit()
	await(r.scenario, obj, "the commit", func(current client.Object) bool { return current.GetResourceVersion() != before.GetResourceVersion() })
}

func (r *repository) syncTwice() {
	r.t.Helper()
	r.sync()
	r.sync()
}

func (r *repository) removeCanary() {
	if r.traffic == nil {
		r.observe()
	}
	r.inGit.Canary = nil
	r.commit()
}

func (r *repository) handBackInGit() {
	r.edit(r.inGit.Canary, func() { kube.Annotate(r.inGit.Canary, v1alpha1.HandBackAnnotation, "true") })
}

func (r *repository) rejectInGit() {
	r.edit(r.inGit.Target, func() { toV2(&r.inGit.Target.Spec.Template) })
	r.awaitPhase(flaggerv1.CanaryPhaseFailed)
}

func (r *repository) usersService() *corev1.Service { return sample.New(r.Client, r.Namespace).Service }

// requireSettled is requireClean, judged until the tool has synced twice more.
func (r *repository) requireSettled() observer.Report {
	r.t.Helper()
	r.must(r.AwaitCollected(r.t.Context()))
	r.syncTwice()
	r.assertNoClaims(r.Target, r.ServiceNamed(r.Apex()))
	return r.requireClean()
}

// discard is for the end of a test, whose own context has ended.
func (r *repository) discard(obj client.Object) {
	if r.t.Failed() && r.Client.Get(context.Background(), client.ObjectKeyFromObject(obj), obj) == nil {
		status, _ := yaml.Marshal(obj)
		r.t.Logf("%s", status)
	}
	assert.NoError(r.t, client.IgnoreNotFound(r.Client.Delete(context.Background(), obj)))
}

func field(obj *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(obj.Object, path...)
	return value
}
