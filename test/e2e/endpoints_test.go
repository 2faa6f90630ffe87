package e2e

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/canary-revert/revert/test/internal/observer"
	"github.com/canary-revert/revert/test/internal/sample"
)

// awaitEndpoints waits until a Service has two ready endpoints, both of them pods of a primary.
func (s *scenario) awaitEndpoints(service, primary string) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		var list discoveryv1.EndpointSliceList
		require.NoError(c, s.Client.List(s.t.Context(), &list, client.InNamespace(s.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: service}))
		var ofPrimary []bool
		for _, slice := range list.Items {
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(endpoint.Conditions.Ready, true) {
					ofPrimary = append(ofPrimary, strings.HasPrefix(endpoint.TargetRef.Name, primary+"-"))
				}
			}
		}
		assert.Equal(c, []bool{true, true}, ofPrimary)
	}, 4*time.Minute, time.Second, "Service %s never led to %s", service, primary)
}

// observeService judges a Service beside the apex. The function that it returns requires that it went from the primary to the target unharmed.
func (s *scenario) observeService(name string) (requireOnTarget func()) {
	s.t.Helper()
	s.awaitEndpoints(name, sample.Primary)
	traffic, err := observer.Start(context.Background(), s.Client, observer.Options{Namespace: s.Namespace, Service: name, Images: []string{sample.V1}})
	s.must(err)
	stop := sync.OnceValue(traffic.Stop)
	s.t.Cleanup(func() { stop() })
	return func() {
		s.t.Helper()
		report := stop()
		assert.Empty(s.t, report.Faults, name)
		require.Equal(s.t, "2 x web:v1 (target)", report.Final.String(), name)
	}
}
