//go:build gitops

package e2e

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/canary-revert/revert/test/internal/localcluster"
)

// argo is the real Argo CD, with self-heal and pruning, and with the settings that the manual gives for a Service of the user's.
type argo struct {
	*repository
	application *unstructured.Unstructured
}

func newArgo(tracking string) func(*repository) syncer {
	return func(r *repository) syncer {
		a := &argo{repository: r, application: r.object(fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: $NAMESPACE, finalizers: [resources-finalizer.argocd.argoproj.io]}
spec:
  project: default
  source: {repoURL: %q, path: ., targetRevision: main}
  destination: {server: "https://kubernetes.default.svc", namespace: $NAMESPACE}
  ignoreDifferences: [{kind: Service, name: web, jsonPointers: [/spec/selector, /spec/ports]}]
  syncPolicy: {automated: {prune: true, selfHeal: true}, syncOptions: [RespectIgnoreDifferences=true, ApplyOutOfSyncOnly=true]}`, "file://"+r.dir))}
		a.application.SetNamespace(localcluster.ArgoNamespace(tracking))
		r.create(a.application)
		r.t.Cleanup(func() { r.discard(a.application) })
		return a
	}
}

func (a *argo) fetch() { a.annotate(a.application, "argocd.argoproj.io/refresh", "hard") }

func (a *argo) awaitSynced() {
	a.t.Helper()
	a.fetch()
	head := a.head()
	await(a.scenario, a.application, "the status Synced", func(app *unstructured.Unstructured) bool {
		return app.GetAnnotations()["argocd.argoproj.io/refresh"] == "" && app.Object["operation"] == nil &&
			field(app, "status", "sync", "status") == "Synced" && field(app, "status", "sync", "revision") == head
	})
}

// sync also asks for a full one by hand, since an Application that is in sync applies nothing by itself.
func (a *argo) sync() {
	a.t.Helper()
	a.awaitSynced()
	requester := fmt.Sprint("test-", time.Now().UnixNano())
	update(a.scenario, a.application, func(app *unstructured.Unstructured) {
		app.Object["operation"] = a.object(fmt.Sprintf("{kind: Operation, spec: {initiatedBy: {username: %s}, sync: {prune: true, syncOptions: [RespectIgnoreDifferences=true]}}}", requester)).Object["spec"]
	})
	await(a.scenario, a.application, "the end of a sync", func(app *unstructured.Unstructured) bool {
		return app.Object["operation"] == nil && field(app, "status", "operationState", "phase") == "Succeeded"
	})
	a.awaitSynced()
}

func (a *argo) uninstall() {
	a.delete(a.application)
	a.awaitGone(a.application)
}
