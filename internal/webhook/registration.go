package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	typedadmissionv1 "k8s.io/client-go/kubernetes/typed/admissionregistration/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

const (
	// firstLook is how long a replica's readiness waits for a configuration that it may not be allowed to read.
	firstLook = 5 * time.Second
	// recheck costs no request, unless the last attempt has failed. Pace spaces out the attempts that changes ask for.
	recheck, pace = 30 * time.Second, 100 * time.Millisecond
)

// Registration keeps a MutatingWebhookConfiguration in step with one replica. It never stops the controller, which works without a webhook.
type Registration struct {
	// Name is the configuration's. With a URL it is made here, for Namespace or for all, and removed at the end. Otherwise an installation has made it.
	Name, URL, Namespace string
	// Namespaces returns those to cover, or nil for all.
	Namespaces func(context.Context) ([]string, error)
	// Elected is closed on the leader. Replicas whose caches differ would otherwise fight over the namespaces of a common configuration.
	Elected <-chan struct{}

	client       typedadmissionv1.AdmissionregistrationV1Interface
	certificates certificates
	wake         chan struct{}
	tried        atomic.Bool
	leads        bool
}

// NewRegistration returns one whose exported fields are still to be set.
func NewRegistration(client typedadmissionv1.AdmissionregistrationV1Interface) *Registration {
	return &Registration{client: client, certificates: certificates{clock: clock.RealClock{}}, wake: make(chan struct{}, 1)}
}

// UseCertificate has a server present this replica's.
func (r *Registration) UseCertificate(config *tls.Config) {
	config.GetCertificate = r.certificates.serve
}

// Wake says that the namespaces may have changed.
func (r *Registration) Wake() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Ready keeps calls away from a replica whose certificate the API server is about to learn of.
func (r *Registration) Ready(*http.Request) error {
	if !r.tried.Load() {
		return errors.New("the webhook is not registered yet")
	}
	return nil
}

// NeedLeaderElection implements manager.LeaderElectionRunnable. Standbys serve too.
func (r *Registration) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (r *Registration) Start(ctx context.Context) error {
	logger := log.FromContext(ctx).WithValues("configuration", r.Name)
	// RBAC can limit a list and a watch to one name only if they ask for that.
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(r.client.RESTClient(), "mutatingwebhookconfigurations", "", fields.OneTermEqualSelector(metav1.ObjectNameField, r.Name)),
		ObjectType:    &admissionv1.MutatingWebhookConfiguration{},
		Handler:       cache.ResourceEventHandlerFuncs{AddFunc: func(any) { r.Wake() }, UpdateFunc: func(_, _ any) { r.Wake() }, DeleteFunc: func(any) { r.Wake() }},
	})
	go informer.RunWithContext(ctx)
	looking, cancel := context.WithTimeout(ctx, firstLook)
	cache.WaitForCacheSync(looking.Done(), informer.HasSynced)
	cancel()

	for elected := r.Elected; ctx.Err() == nil; {
		stored, _, _ := store.GetByKey(r.Name) // A store in memory cannot fail.
		configuration, _ := stored.(*admissionv1.MutatingWebhookConfiguration)
		// After a conflict, the watch brings the newer version.
		err := r.register(ctx, configuration)
		if err != nil && !kube.Stale(err) && ctx.Err() == nil {
			logger.Error(err, "The webhook is not registered, so other writers' selectors pass unchecked")
		}
		if !kube.Stale(err) {
			r.tried.Store(true)
		}
		select {
		case <-ctx.Done():
		case <-time.After(recheck):
			r.tried.Store(true)
		case <-elected:
			r.leads, elected = true, nil
		case <-r.wake:
			time.Sleep(pace)
		}
	}
	if err := r.remove(ctx); err != nil {
		logger.Error(err, "Could not remove the webhook's configuration")
	}
	return nil
}

// register takes the configuration as it is stored, or nil.
func (r *Registration) register(ctx context.Context, stored *admissionv1.MutatingWebhookConfiguration) error {
	wanted := stored.DeepCopy()
	switch {
	case stored == nil && r.URL == "":
		return errors.New("its configuration does not exist, or may not be read")
	case stored == nil:
		wanted = &admissionv1.MutatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: r.Name, Labels: map[string]string{"app.kubernetes.io/name": "revert"}},
			Webhooks:   []admissionv1.MutatingWebhook{Entry(admissionv1.WebhookClientConfig{URL: &r.URL}, r.Namespace)},
		}
	}
	i := slices.IndexFunc(wanted.Webhooks, func(entry admissionv1.MutatingWebhook) bool { return entry.Name == entryName })
	if i < 0 {
		return fmt.Errorf("its configuration has no entry named %s", entryName)
	}
	if err := r.complete(ctx, &wanted.Webhooks[i]); err != nil {
		return err
	}

	var err error
	if configurations := r.client.MutatingWebhookConfigurations(); stored == nil {
		_, err = configurations.Create(ctx, wanted, metav1.CreateOptions{FieldManager: v1alpha1.FieldManager})
	} else if !kube.Same(stored, wanted) {
		_, err = configurations.Update(ctx, wanted, metav1.UpdateOptions{FieldManager: v1alpha1.FieldManager})
	}
	return err
}

// complete edits an entry to have what no manifest can know.
func (r *Registration) complete(ctx context.Context, entry *admissionv1.MutatingWebhook) error {
	host, err := hostOf(entry.ClientConfig)
	if err != nil {
		return err
	}
	if err := r.certificates.renew(host); err != nil {
		return fmt.Errorf("make a certificate: %w", err)
	}
	if entry.ClientConfig.CABundle, err = r.certificates.addTo(entry.ClientConfig.CABundle); err != nil {
		return err
	}
	if !r.leads && r.URL == "" {
		return nil
	}
	namespaces, err := r.Namespaces(ctx)
	limit(entry, namespaces)
	return err
}

// remove comes after ctx has ended.
func (r *Registration) remove(ctx context.Context) error {
	if r.URL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), firstLook)
	defer cancel()
	return kube.IgnoreAbsent(r.client.MutatingWebhookConfigurations().Delete(ctx, r.Name, metav1.DeleteOptions{}))
}
