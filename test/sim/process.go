package sim

import (
	"errors"
	"slices"
	"time"

	flaggerv1 "github.com/fluxcd/flagger/pkg/apis/flagger/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/engine"
	"github.com/canary-revert/revert/internal/mend"
	"github.com/canary-revert/revert/internal/schedule"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/internal/webhook"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/sim/cluster"
)

// The controller's flags.
const (
	drain            = 5 * time.Second
	autoscalerSettle = 10 * time.Second
)

// unwatched are the kinds whose changes wake no pass.
var unwatched = []string{"Pod", "ReplicaSet", "ConfigMap", "Secret", "Event", "Namespace"}

// process is one life of the controller: a cache, the real engine and scheduler, and a work queue with one worker.
type process struct {
	sim       *Simulation
	cache     *cluster.Cache
	lists     *snapshot.Lists
	scheduler *schedule.Scheduler
	reviewer  webhook.Reviewer

	// queue holds the names that are due, and retries the timer of each that will be.
	queue   []client.ObjectKey
	retries map[client.ObjectKey]retry
	// working is set from when a pass is due until it has ended.
	working bool
	dead    bool
	// passes counts those that were made at the time lastPass.
	passes   int
	lastPass time.Time
}

// mostPassesAtOnce ends a run in which each pass wakes the next. In a calm cluster they take no time, so no other bound would be reached.
const mostPassesAtOnce = 500

type retry struct {
	at    time.Time
	timer *cluster.Timer
}

// virtualClock is for code that asks for a whole clock, and only reads it.
type virtualClock struct {
	clock.Clock
	cluster *cluster.Cluster
}

func (c virtualClock) Now() time.Time                  { return c.cluster.Now() }
func (c virtualClock) Since(t time.Time) time.Duration { return c.cluster.Now().Sub(t) }

// newEngine returns one that reads lists in the caller's thread.
func (s *Simulation) newEngine(cached client.Client, live client.Reader) (*engine.Engine, *snapshot.Lists) {
	options := engine.DefaultOptions()
	options.Drain, options.AutoscalerSettle = drain, autoscalerSettle
	options.Clock, options.Recorder, options.Live = s.Cluster.Clock(), s.Cluster.Recorder(v1alpha1.FieldManager), live
	options.Lists = snapshot.NewLists(cached, options.Clock, time.Second)
	options.Lists.Go = func(read func()) { read() }
	return engine.New(cached, options), options.Lists
}

func (s *Simulation) startController() {
	p := &process{sim: s, retries: map[client.ObjectKey]retry{}}
	p.cache = s.Cluster.NewCache(cluster.CacheOptions{Lag: s.lag, OnChange: p.notice})
	live := counted{s.Cluster.Client(v1alpha1.FieldManager, p.intercept)}
	cached := schedule.RefuseReplaced(faultyCache{p.cache.Cached(live), s}, virtualClock{cluster: s.Cluster})

	var e *engine.Engine
	var err error
	e, p.lists = s.newEngine(cached, schedule.Rereading(live))
	p.scheduler, err = schedule.New(e, schedule.Scope{}, 0)
	utilruntime.Must(err)
	utilruntime.Must(p.scheduler.AddIndexes(quiet, p.cache))
	// The webhook's requests come in the middle of a write, where nothing else can have a turn.
	p.reviewer = webhook.Reviewer{Reader: e.Reader(), Clock: e.Clock(), Mine: schedule.Scope{}.Covers}
	p.reviewer.Reader.Cached, p.reviewer.Reader.Live = p.cache, s.Cluster.Client(v1alpha1.FieldManager, p.interceptWebhook)
	s.process = p

	for _, kind := range append([]schema.GroupVersionKind{kube.KindOf(&flaggerv1.Canary{}), kube.KindOf(&v1alpha1.RevertPlan{})}, mend.TargetKinds...) {
		for _, obj := range s.Cluster.Objects(kind.GroupKind(), "") {
			p.wake(p.scheduler.Notice(quiet, obj)...)
		}
	}
}

// kill ends the process at once. A pass that is under way goes on, but none of its requests arrives.
func (p *process) kill() {
	p.dead = true
	p.cache.Stop()
}

func (p *process) notice(write cluster.Write) {
	if slices.Contains(unwatched, write.Kind.Kind) {
		return
	}
	if write.Before == nil {
		p.lists.Forget(write.After)
	}
	for _, version := range []client.Object{write.Before, write.After} {
		if version != nil {
			p.wake(p.scheduler.Notice(quiet, version)...)
		}
	}
}

func (p *process) wake(keys ...client.ObjectKey) {
	for _, key := range keys {
		if !slices.Contains(p.queue, key) {
			p.queue = append(p.queue, key)
		}
	}
	if len(p.queue) > 0 && !p.working {
		p.working = true
		p.sim.Cluster.After(p.sim.passDelay(), "a pass", p.work)
	}
}

func (p *process) work() {
	if p.dead {
		return
	}
	if now := p.sim.Cluster.Now(); now.After(p.lastPass) {
		p.passes, p.lastPass = 0, now
	}
	if p.passes++; p.passes > mostPassesAtOnce {
		p.sim.restless = true
		return
	}
	key := p.queue[0]
	p.queue = p.queue[1:]
	progress, err := p.scheduler.Reconcile(quiet, key)
	if progress.Mode != "" {
		p.sim.Reached.add(Mode, string(progress.Mode))
	}
	p.sim.trace.pass(key.Name, progress, err)
	p.retry(key, progress.RetryAfter)
	p.working = false
	p.wake()
}

// retry keeps the earlier of two times, as a work queue does.
func (p *process) retry(key client.ObjectKey, after time.Duration) {
	c := p.sim.Cluster
	earlier, waits := p.retries[key]
	if after == 0 || waits && !earlier.at.After(c.Now().Add(after)) {
		return
	}
	if waits {
		earlier.timer.Stop()
	}
	p.retries[key] = retry{c.Now().Add(after), c.After(after, "a retry", func() {
		delete(p.retries, key)
		p.wake(key)
	})}
}

// interceptWebhook lets the failures that last for a time reach the webhook. Those that count requests are meant for passes.
func (p *process) interceptWebhook(request cluster.Request, serve func() error) error {
	for _, f := range p.sim.faults.failures {
		if p.sim.Cluster.Now().Before(f.until) && f.matches(request, false) {
			return f.err(request)
		}
	}
	return serve()
}

var errDead = errors.New("the controller is dead")

// intercept stands between the process and the API server.
func (p *process) intercept(request cluster.Request, serve func() error) error {
	s := p.sim
	if !p.dead {
		s.beforeRequest()
	}
	if p.dead {
		return errDead
	}
	s.judge.Call(s.Cluster.Now())
	served := false
	err := s.faulty(request, false, func() error {
		err := serve()
		served = err == nil
		return err
	})
	s.trace.request(request, err)
	if served && request.Verb != cluster.List && request.Kind.Kind == "Service" {
		s.judge.Look(request.Name, s.Cluster.Now())
	}
	if served && request.Writes() {
		s.afterWrite()
	}
	return err
}
