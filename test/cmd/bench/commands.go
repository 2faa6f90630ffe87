package main

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/canary-revert/revert/internal/flagger"
)

// This file times the commands that people wait for.

func (s *session) command(ctx context.Context, args ...string) error {
	args = append(args, "--kubeconfig", s.cluster.Kubeconfig, "--cache-dir", s.cluster.Kubeconfig+".cache")
	if out, err := exec.CommandContext(ctx, s.binary, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("revert %s: %w\n%.2000s", args[0], err, out)
	}
	return nil
}

func (s *session) measurePreview(ctx context.Context) error {
	s.say("previewing")
	began := time.Now()
	err := s.command(ctx, "plan", "-A")
	s.preview = time.Since(began)
	return err
}

// measureRepairs breaks each application in turn, and times revert repair until its write to the target shows.
func (s *session) measureRepairs(ctx context.Context, apps fleet) error {
	for i, app := range apps {
		if err := app.Client.Delete(ctx, app.Canary); err != nil {
			return err
		}
		if err := app.AwaitGone(ctx, &appsv1.Deployment{ObjectMeta: app.Meta(app.Canary.Name + flagger.PrimarySuffix)}); err != nil {
			return err
		}
		var began, written time.Time
		if _, err := timed(ctx,
			func(ctx context.Context) error {
				began = time.Now()
				return s.command(ctx, "repair", app.Canary.Name, "-n", app.Namespace, "--yes")
			},
			func(ctx context.Context) error {
				defer func() { written = time.Now() }()
				return await(ctx, apps[i:i+1], &appsv1.DeploymentList{}, func(target *appsv1.Deployment) bool { return target != nil && *target.Spec.Replicas > 0 })
			}); err != nil {
			return err
		}
		s.overheads = append(s.overheads, written.Sub(began))
	}
	return nil
}
