package load

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCountsAnswersAndFailuresOnBothKindsOfConnection(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Close {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = io.WriteString(w, r.Host)
	}))
	defer server.Close()

	ctx, stop := context.WithCancel(t.Context())
	var (
		first Tally
		once  sync.Once
	)
	Run(ctx, server.URL, "shop.example.com", func(tally Tally) {
		once.Do(func() { first = tally })
		stop()
	})
	assert.Equal(t, map[string]int{"shop.example.com": 15}, first.Answers)
	assert.Equal(t, map[string]int{"status 502": 15}, first.Failures)
}
