package engine

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/scaler"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// recoverProgress gives a plan that was lost and made anew what the cluster shows of the former one's work.
func recoverProgress(ctx context.Context, p *pass.Pass) error {
	app, status := p.App, p.Status()
	if app.Elder != nil {
		return nil
	}
	if status.Receipt == nil && (app.Successor == nil || decide.ShowsRoll(app)) {
		status.Hold, status.PrimaryHold = cmp.Or(status.Hold, scaler.Noted(app.Scaler)), cmp.Or(status.PrimaryHold, scaler.Noted(app.PrimaryScaler))
	}

	// A Canary that is only guarded may share its target with one that is being handed back.
	guarded := app.CanaryLives() && status.Fence == nil
	if status.Rolling != nil || !decide.ShowsRoll(app) ||
		guarded && (status.Canary == nil || !p.Policy.HandBack && (app.Primary == nil || !app.Owners().Own(app.Primary.Object()))) {
		return nil
	}
	// A cache may still show a roll that has just been undone.
	if err := p.Reader.Confirm(ctx, app); err != nil {
		return err
	}
	status.Rolling, status.PrimaryPeak = decide.RecoverRolling(app)
	if !guarded || p.Pretends {
		return nil
	}
	// Only with a fence is enough of the application read to finish the roll, or to call it off.
	status.TargetIsUsers, status.Fence = decide.TargetIsUsers(app), &v1alpha1.Fence{At: metav1.NewTime(p.Now()), Resume: true}
	return cmp.Or(p.Record.Save(ctx), kube.ErrStale)
}
