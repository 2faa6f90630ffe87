package revert

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
)

// moveTraffic patches an object that steers traffic, if edit changes it. Every move restarts the drain.
func moveTraffic[T client.Object](ctx context.Context, p *Pass, obj T, edit func(T)) (changed bool, err error) {
	if !kube.Changes(obj, edit) {
		return false, nil
	}
	if err := p.beforeMove(ctx, obj); err != nil {
		return false, err
	}
	return kube.Patch(ctx, p.Client, obj, func() { edit(obj) })
}

// beforeMove makes sure that no traffic moves on a stale read, when obj is written next.
func (p *Pass) beforeMove(ctx context.Context, obj client.Object) error {
	if err := p.app.Confirm(ctx, obj); err != nil {
		return err
	}
	p.Plan.Status.TrafficMovedAt = nil
	p.justMoved.Set(p.Plan.UID, true, endpointsGrace)
	return p.ledger.Record(ctx)
}
