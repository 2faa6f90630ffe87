// Package controller guards every selected Canary while it lives, and runs the pipeline once it is deleted.
package controller

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	registry "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/metrics"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/pkg/revert"
)

const (
	// workers only ever wait for the API server, never for a pod.
	workers     = 32
	passTimeout = time.Minute
)

// Options is the controller's command line, parsed.
type Options struct {
	Pipeline revert.Options
	// MeshConfig reaches the cluster that holds the routes. It is nil if there is only one.
	MeshConfig *rest.Config
	// Extend may add steps before the controller starts.
	Extend func(*revert.Pipeline) error

	// Namespace and Selector limit which Canaries are looked after. OptIn further asks for the enabled annotation.
	Namespace string
	Selector  labels.Selector
	OptIn     bool
	// MaxConcurrent caps the hand-backs that run two copies at once. Zero is no cap.
	MaxConcurrent int

	MetricsAddr, HealthAddr string
	LeaderElection          bool
	LeaseNamespace          string
}

// Run runs the controller until ctx ends.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	config = Tuned(config)
	// Flagger, too, takes the same host for the same cluster.
	if options.MeshConfig != nil && options.MeshConfig.Host == config.Host {
		options.MeshConfig = nil
	}

	mgr, err := manager.New(config, managerOptions(options))
	if err != nil {
		return err
	}
	for _, required := range []client.Object{&flaggerv1.Canary{}, &v1alpha1.RevertPlan{}} {
		kind := kube.KindOf(required)
		if _, err := mgr.GetRESTMapper().RESTMapping(kind.GroupKind(), kind.Version); kube.Absent(err) {
			return fmt.Errorf("the cluster does not serve %s of %s: install its CRD first", kind.Kind, kind.GroupVersion())
		} else if err != nil {
			return fmt.Errorf("reach the cluster: %w", err)
		}
	}

	events, err := newRecorder(mgr.GetScheme(), config)
	if err != nil {
		return err
	}
	defer events.stop()
	options.Pipeline.Recorder = events

	if err := errors.Join(addReconciler(ctx, mgr, options), addProbes(mgr)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func managerOptions(options Options) manager.Options {
	// Controllers with different shares of the fleet must not wait for each other.
	share := sha256.Sum256([]byte(options.Namespace + "/" + options.Selector.String()))
	managed := manager.Options{
		Scheme:                 kube.NewScheme(),
		Cache:                  cache.Options{DefaultTransform: trim},
		Client:                 client.Options{Cache: &client.CacheOptions{Unstructured: true}},
		Metrics:                metricsserver.Options{BindAddress: options.MetricsAddr},
		HealthProbeBindAddress: options.HealthAddr,

		LeaderElection:                options.LeaderElection,
		LeaderElectionNamespace:       options.LeaseNamespace,
		LeaderElectionID:              fmt.Sprintf("%s-%x", v1alpha1.FieldManager, share[:4]),
		LeaderElectionReleaseOnCancel: true,
	}
	if options.Namespace != "" {
		managed.Cache.DefaultNamespaces = map[string]cache.Config{options.Namespace: {}}
		// A Role can allow reading its own namespace, but not watching it.
		managed.Client.Cache.DisableFor = []client.Object{&corev1.Namespace{}}
	}
	return managed
}

func addReconciler(ctx context.Context, mgr manager.Manager, options Options) error {
	r := &reconciler{
		options: options, queue: newQueue(options.MaxConcurrent),
		stale: workqueue.NewTypedItemExponentialFailureRateLimiter[client.ObjectKey](100*time.Millisecond, 10*time.Second),
	}
	c, err := controller.New("revert", mgr, controller.Options{
		Reconciler:              r,
		MaxConcurrentReconciles: workers,
		LogConstructor: func(request *reconcile.Request) logr.Logger {
			if request == nil {
				return mgr.GetLogger()
			}
			return mgr.GetLogger().WithValues("canary", request.String())
		},
		ReconciliationTimeout: passTimeout,
		RateLimiter:           workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](200*time.Millisecond, 30*time.Second),
	})
	if err != nil {
		return err
	}
	clientFor := func(cl cluster.Cluster) (client.Client, error) {
		kinds := newOptionalKinds(cl, options.Namespace, func(obj client.Object) error { return r.watchRelated(c, cl.GetCache(), obj) })
		return newOwnWrites(kinds), mgr.Add(kinds)
	}

	cached, err := clientFor(mgr)
	if err != nil {
		return err
	}
	r.options.Pipeline.Live = rereading{mgr.GetAPIReader()}
	if options.MeshConfig != nil {
		mesh, err := addMeshCluster(mgr, options)
		if err != nil {
			return err
		}
		r.options.Pipeline.MeshLive = rereading{mesh.GetAPIReader()}
		if r.options.Pipeline.Mesh, err = clientFor(mesh); err != nil {
			return err
		}
	}
	if err := r.exportMetrics(mgr); err != nil {
		return err
	}
	r.connect(slicesByService{cached})

	if options.MaxConcurrent > 0 {
		// After the shield: a queued Canary is already safe from Flagger, and costs no extra pods.
		if err := r.pipeline.InsertBefore(revert.StepScaler, revert.Step{Name: stepQueue, Run: r.queue.admit}); err != nil {
			return err
		}
	}
	if options.Extend != nil {
		if err := options.Extend(r.pipeline); err != nil {
			return err
		}
	}

	return r.watch(ctx, c, mgr.GetCache())
}

// exportMetrics waits for the election: a standby's series would count every plan twice.
func (r *reconciler) exportMetrics(mgr manager.Manager) error {
	collector := metrics.New()
	collector.Cached, collector.Mine = slicesByService{mgr.GetClient()}, func(plan *v1alpha1.RevertPlan) bool { return r.responsible(nil, plan) }
	r.options.Pipeline.Observer = collector
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if err := registry.Registry.Register(collector); err != nil {
			return err
		}
		<-ctx.Done()
		registry.Registry.Unregister(collector)
		return nil
	}))
}

func addMeshCluster(mgr manager.Manager, options Options) (cluster.Cluster, error) {
	like := managerOptions(options)
	mesh, err := cluster.New(Tuned(options.MeshConfig), func(o *cluster.Options) {
		o.Scheme, o.Cache, o.Client = like.Scheme, like.Cache, like.Client
	})
	if err != nil {
		return nil, fmt.Errorf("connect to the mesh cluster: %w", err)
	}
	return mesh, mgr.Add(mesh)
}

// Tuned returns a config under revert's name, and without a client-side rate limit.
func Tuned(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.UserAgent = v1alpha1.FieldManager
	config.QPS = -1 // The API server's priority and fairness does the limiting.
	return config
}

func addProbes(mgr manager.Manager) error {
	synced := func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), 200*time.Millisecond)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the caches are not filled yet")
		}
		return nil
	}
	return errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("caches", synced))
}
