package main

// mutant is the product less one safety line. Its text must occur once in its file.
type mutant struct {
	name, file    string
	text, instead string
}

const (
	stepsDir   = "internal/lifecycle/steps/"
	rollDir    = "internal/lifecycle/strategy/"
	strategyGo = rollDir + "strategy.go"
)

var mutants = []mutant{
	{"the anchors", stepsDir + "guard.go", "app.Owners().Adopt(obj)", ""},
	{"the suspension", stepsDir + "fence.go", "canary.Spec.Suspend = true\n", "\n"},
	{"the wait for Flagger's last run", stepsDir + "fence.go", "return awaitFlagger(ctx, p, reasons.Waits)", "return nil"},
	{"the shield", strategyGo, "return steps.Shield(ctx, p, p.Size.Pods)", "steps.NoteShortfall(p, p.Size.Pods)\nreturn nil"},
	{"the promoted revision", "internal/decide/revision.go", "case asked == policy.Latest:", "case asked != \"\":"},
	{"the clone of a promoted ConfigMap", "internal/decide/configs.go", "workload.RenameConfigs(revision.Template, clones)", ""},
	{"the wait for readiness", strategyGo, "steps.AwaitTarget, steps.RestoreCanaryService, steps.AwaitTarget", "steps.RestoreCanaryService"},
	{"the diversion of web-canary", stepsDir + "lastrun.go", "flaggerEndsBy(p).IsZero() || len(app.Routes) == 0", "len(app.Routes) >= 0"},
	{"the hold on the autoscaler", stepsDir + "scaler.go", "return TargetScaler(p).hold(ctx, p.Size.Pods)", "return nil"},
	{"lifting that hold", stepsDir + "scaler.go", "return TargetScaler(p).end(ctx, scaler.Lift)", "return nil"},
	{"the drain", strategyGo, "moveCarefully, pass.Named(pass.Drain, steps.Drain))", "moveCarefully)"},
	{"the drain's restart", stepsDir + "shield.go", "if status.TrafficMovedAt != nil {", "if false {"},
	{"the confirmation of cached reads", "internal/snapshot/confirm.go", "if read.confirmed || ", "if true || "},
	{"growing the primary", stepsDir + "takeback.go", "if !scalable || app.Primary.Size() >= size {", "if !scalable || size >= 0 {"},
	{"the webhook", "internal/webhook/review.go", "if !w.Concerns() || ", "if true || "},
	{"mending", "internal/mend/mend.go", "if target.GetName() != key.Name || ", "if true || "},
	{"the check before the primary goes", strategyGo, "pass.Drain, steps.CheckBeforeRemoval, pass.EachEntrance(steps.AwaitEndpoints)", "pass.Drain, pass.EachEntrance(steps.AwaitEndpoints)"},

	{"the label on a ReplicaSet", rollDir + "labels.go", "maps.Copy(set.Spec.Template.Labels, p.App.SelectorOfBoth())", "_ = set"},
	{"the pause during a roll", rollDir + "labels.go", "decide.StaysPaused(s.Copy, trust) || s.wasPaused()", "s.wasPaused()"},
	{"ending that pause", rollDir + "labels.go", "deployment.Spec.Paused = s.wasPaused()\n", "\n"},
	{"the drain of a batch", rollDir + "batch.go", "if slices.ContainsFunc(roll.Old.Leave, kube.PodReady) {", "if slices.Contains(roll.Old.Leave, nil) {"},
	{"a balancer's time", "internal/decide/roll.go", "case !at.After(now):", "case true:"},
	{"the point of no return", "internal/lifecycle/engine/decide.go", "if p.Status().TargetIsUsers {", "if false {"},
	{"the whole way back", "internal/lifecycle/engine/run.go", "case row.onTimeout == movesOn && p.Rolls():\n\t\treturn false", "case row.onTimeout == movesOn && p.Rolls():\n\t\treturn p.HasWaited(step.Name, p.Policy.Timeout)"},
	{"one hand-back for a target", "internal/snapshot/elder.go", "s.Elder = other", "_ = other"},
	{"the recovery of a lost roll", "internal/lifecycle/engine/recover.go", "if app.Elder != nil {", "if true {"},
}
