package main

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/canary-revert/revert/internal/kube"
	"github.com/canary-revert/revert/pkg/apis/v1alpha1"
	"github.com/canary-revert/revert/test/internal/localcluster"
	"github.com/canary-revert/revert/test/internal/sample"
)

// The second act has an application whose namespace cannot hold two copies.
const tightPods, tightQuota = 3, 4

func newTightSide(cluster *localcluster.Cluster) *side {
	app := sample.New(cluster.Client, "tight")
	app.Target.(*appsv1.Deployment).Spec.Replicas = new(int32(tightPods))
	kube.Annotate(app.Canary, v1alpha1.DrainAnnotation, "2s")
	return &side{app: app}
}

func (s *side) deployUnderQuota(ctx context.Context) error {
	if err := s.app.Deploy(ctx); err != nil {
		return err
	}
	return s.app.LimitPods(ctx, tightQuota)
}

func (s *side) roll(ctx context.Context) error {
	fmt.Printf("\nSecond act. Deleting the Canary of %d pods under revert, with a quota of %d pods:\n", tightPods, tightQuota)
	if err := s.deleteCanary(ctx); err != nil {
		return err
	}
	if len(s.faults) > 0 {
		return fmt.Errorf("the hand-back under the quota was not clean: %q", s.faults)
	}
	fmt.Printf("\nAt most %d pods existed, and at least %d were serving.\n", s.report.MostPods, s.report.FewestReady)
	return nil
}
