package revert

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/internal/kube"
)

// confirm makes sure, once in a pass, that no traffic moves and nothing is deleted on a stale read.
func (p *Pass) confirm(ctx context.Context) error {
	if p.confirmed {
		return nil
	}
	err := p.app.Confirm(ctx)
	p.confirmed = err == nil
	return err
}

// moveTraffic patches an object that steers traffic, if edit changes it. Every move restarts the drain.
func moveTraffic[T client.Object](ctx context.Context, p *Pass, obj T, edit func(T)) (changed bool, err error) {
	if !kube.Changes(obj, edit) {
		return false, nil
	}
	if err := p.beforeMove(ctx); err != nil {
		return false, err
	}
	return kube.Patch(ctx, p.Client, obj, func() { edit(obj) })
}

func (p *Pass) beforeMove(ctx context.Context) error {
	if err := p.confirm(ctx); err != nil {
		return err
	}
	p.Plan.Status.TrafficMovedAt = nil
	return p.ledger.Save(ctx)
}
