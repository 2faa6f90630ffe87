package engine

import (
	"context"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/canary-revert/revert/internal/checks"
	"github.com/canary-revert/revert/internal/decide"
	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/internal/lifecycle/pass"
	"github.com/canary-revert/revert/internal/lifecycle/strategy"
	"github.com/canary-revert/revert/internal/originals"
	"github.com/canary-revert/revert/internal/policy"
	"github.com/canary-revert/revert/internal/reasons"
	"github.com/canary-revert/revert/internal/snapshot"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
)

// decide chooses the mode, and fills in the pass's decision. It reads more of the cluster only as far as that mode needs.
func (e *Engine) decide(ctx context.Context, p *pass.Pass, driver Driver) (decide.Mode, error) {
	app, status := p.App, p.Status()
	if err := recoverProgress(ctx, p); err != nil {
		return "", err
	}
	status.TargetIsUsers = decide.TargetIsUsers(app)
	mode := decide.ModeOf(app, p.Policy, app.CanaryLives() && driver.Wants(app.Canary))
	row := modes[mode]
	// Nobody waits for a Canary that lives to go, so there is nothing to gain by giving up.
	if app.CanaryLives() {
		p.Policy.OnTimeout = policy.Wait
	}
	p.Settle = ptr.Deref(p.Policy.AutoscalerSettle, e.options.AutoscalerSettle)
	p.GuardedBy, p.SuccessorGuarded = driver.GuardedBy, app.Successor != nil && !driver.ByHand && driver.Wants(app.Successor)
	p.Warnings = decide.Warnings(app, p.Policy)

	receipt := decide.ReceiptInForce(app)
	if p.Outcome = row.outcome; receipt != nil && row.outcome != "" && row.outcome != v1alpha1.OutcomePreserved {
		p.Outcome = receipt.Outcome
	}
	if p.MayRoll = !p.Pretends && (row.outcome == "" || receipt == nil); p.Rolls() && row.onError != returns {
		p.Reader.ReadSides(ctx, app, p.Now())
	}

	if row.startsTarget && app.TargetObject() != nil {
		if p.Size = decide.SizeOf(app); row.hurries() {
			p.Size = p.Size.Capped(app)
		}
		if p.Undecided = decideRevision(ctx, p, row.hurries()); kube.Stale(p.Undecided) {
			return mode, p.Undecided
		}
	}
	if row.checks && app.Unsupported == "" {
		if err := check(ctx, p, row); err != nil {
			return mode, err
		}
	}
	if p.Plain = mode == decide.HandBack && p.Undecided == nil && p.Rolling() == nil && !p.Strategy.Rolls && decide.Plain(app, p.Revision); p.Plain {
		// A deletion cannot be called off, and an annotation that the cache lacks is like one that came a moment later.
		if app.Trust(app.Canary); decide.PrimaryIsFresh(app, p.Now()) {
			app.Trust(app.Primary.Object())
		}
	}
	return mode, nil
}

// decideRevision reads only as much evidence as the decision turns on, since none of it is cached.
func decideRevision(ctx context.Context, p *pass.Pass, regardless bool) (err error) {
	app, asked := p.App, p.Policy.Revision
	if p.Status().TargetIsUsers {
		return nil
	}
	shipsRejected := asked == policy.Latest && app.Flagger().Rejected()

	var evidence snapshot.Evidence
	if app.Target != nil && app.Primary != nil && decide.EverPromoted(app) && (asked != policy.Latest || shipsRejected) {
		if evidence, err = p.Reader.Evidence(ctx, app, p.Now()); err != nil && !shipsRejected {
			return err
		}
	}
	p.Reached(evidence.StuckAt) // The answer changes then, and no watch will say so.
	if p.Warnings = append(p.Warnings, decide.SharedConfigs(app, evidence)...); shipsRejected {
		p.Warnings = append(p.Warnings, decide.ShipsRejected(app, evidence)...)
	}
	if p.Revision = decide.RevisionOf(app, evidence, asked, regardless); p.Revision.Unchanged() || asked != policy.Auto {
		return nil
	}
	if evidence.Managers, err = p.Reader.Managers(ctx, app.TargetObject()); err != nil {
		return err
	}
	p.Revision = decide.RevisionOf(app, evidence, asked, regardless)
	return nil
}

// check looks at what surrounds the application, chooses the strategy by it, and runs the checks.
func check(ctx context.Context, p *pass.Pass, row row) error {
	app, checked := p.App, &p.Checked
	checked.Ran = true
	if checked.Around, checked.Err = p.Reader.Surroundings(ctx, app); checked.Err == nil && row.startsTarget && derivesSelector(p) {
		checked.Err = p.Reader.ReadStrangers(ctx, app, &checked.Around)
	}
	if kube.Stale(checked.Err) {
		return checked.Err
	}
	if row.startsTarget && app.Target != nil && p.Rolling() == nil {
		p.Strategy = strategy.Choose(ctx, p)
	}
	checked.Findings = checks.Run(checks.Subject{
		App: app, Around: checked.Around, Revision: p.Revision, Accepted: p.Policy.Accepted,
		Moved: !row.startsTarget, Rolls: p.Rolling() != nil || p.Strategy.Rolls,
	})
	p.Warnings = append(p.Warnings, warningsOfChecks(p)...)
	return nil
}

// derivesSelector reports whether an apex is about to get a selector that no user wrote.
func derivesSelector(p *pass.Pass) bool {
	return p.App.Target != nil && (p.Pretends || decide.AtFullSize(p.App, p.Size.Pods)) &&
		slices.ContainsFunc(p.App.Entrances(), func(entrance *snapshot.Snapshot) bool {
			return entrance.ApexBorrowed() && originals.OfApex(entrance) == nil
		})
}

func warningsOfChecks(p *pass.Pass) (warnings []v1alpha1.Warning) {
	if p.Strategy.Hindrance != "" {
		warnings = append(warnings, v1alpha1.Warning{Reason: v1alpha1.ReasonCannotRoll, Message: p.Strategy.Hindered()})
	}
	for _, finding := range p.Checked.Findings {
		if finding.Gate == reasons.Warns {
			warnings = append(warnings, v1alpha1.Warning{Reason: finding.Reason, Message: finding.Message})
		}
	}
	// These two can be seen only until the move.
	for _, warning := range p.Status().Warnings {
		lasts := warning.Reason == v1alpha1.ReasonSelectorTooBroad || warning.Reason == v1alpha1.ReasonCannotRoll
		if lasts && !p.App.ApexOnPrimary() && !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	// A preview may lack permissions that the hand-back will have.
	if unchecked := p.Checked.Around.Unchecked; len(unchecked) > 0 && !p.Pretends {
		warnings = append(warnings, v1alpha1.Warning{
			Reason: v1alpha1.ReasonNotChecked, Message: "a permission is missing, so these were not checked: " + strings.Join(unchecked, ", "),
		})
	}
	return warnings
}
