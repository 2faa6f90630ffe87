package controller

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	typedadmissionv1 "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	server "sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/mend"
	"github.com/canary-revert/revert/internal/webhook"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// WebhookOptions say where the webhook listens, and how the API server learns of it. It is off without a port, or with neither a name nor a URL.
type WebhookOptions struct {
	Host string
	Port int
	// Name is that of a MutatingWebhookConfiguration which an installation has made. With a URL, the controller makes one itself.
	Name, URL string
}

func (r *reconciler) addWebhook(ctx context.Context, mgr manager.Manager, options ProcessOptions) error {
	at := options.Webhook
	if at.Port == 0 || at.Name == "" && at.URL == "" {
		mgr.GetLogger().Info("The webhook is off, so other writers' selectors pass unchecked")
		return nil
	}
	configurations, err := typedadmissionv1.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	registration := webhook.NewRegistration(configurations)
	// Each address has a configuration of its own, since an entry has room for only one.
	registration.Name = cmp.Or(at.Name, fmt.Sprintf("%s-%.4x", LeaseName(options.Namespace, options.Selector.String()), sha256.Sum256([]byte(at.URL))))
	registration.URL, registration.Namespace = at.URL, options.Namespace
	registration.Namespaces = func(context.Context) ([]string, error) { return nil, nil }
	registration.Elected = mgr.Elected()
	if !options.Selector.Empty() {
		registration.Namespaces = r.namespaces
		if err := wakeOnNamespaces(ctx, mgr, registration.Wake); err != nil {
			return err
		}
	}

	served := server.NewServer(server.Options{Host: at.Host, Port: at.Port, TLSOpts: []func(*tls.Config){registration.UseCertificate}})
	served.Register("/", &server.Admission{Handler: webhook.Reviewer{Reader: r.engine.Reader(), Clock: r.engine.Clock(), Mine: r.scope.Covers}})
	return errors.Join(mgr.Add(served), mgr.Add(registration), mgr.AddReadyzCheck("webhook", registration.Ready))
}

// namespaces lists those in which this controller has a plan, or has left a receipt. A Service does not have its Canary's labels, so none can be selected by those.
func (r *reconciler) namespaces(ctx context.Context) ([]string, error) {
	namespaces, cached := sets.New[string](), r.engine.Client()
	var plans v1alpha1.RevertPlanList
	if err := cached.List(ctx, &plans, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range plans.Items {
		if plan := &plans.Items[i]; r.scope.Covers(plan.Spec.GuardedBy) {
			namespaces.Insert(plan.Namespace)
		}
	}
	targets, err := mend.Find(ctx, cached, "", mend.AnyName)
	for _, target := range targets {
		if !namespaces.Has(target.GetNamespace()) && r.scope.Covers(mend.ReceiptOn(target).GuardedBy) {
			namespaces.Insert(target.GetNamespace())
		}
	}
	return sets.List(namespaces), err
}

func wakeOnNamespaces(ctx context.Context, mgr manager.Manager, wake func()) error {
	notice := func(item any) {
		_, isPlan := item.(*v1alpha1.RevertPlan)
		if obj, known := item.(client.Object); !known || isPlan || obj.GetAnnotations()[v1alpha1.ReceiptAnnotation] != "" {
			wake()
		}
	}
	for _, kind := range append(slices.Clone(mend.TargetKinds), kube.KindOf(&v1alpha1.RevertPlan{})) {
		informer, err := mgr.GetCache().GetInformer(ctx, kube.NewObject(kind))
		if err != nil {
			return err
		}
		handler := toolscache.ResourceEventHandlerFuncs{AddFunc: notice, UpdateFunc: func(_, item any) { notice(item) }, DeleteFunc: notice}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	return nil
}
