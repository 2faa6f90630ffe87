package cli

import (
	"context"
	"net/http"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// tidyPatience is how long cleaning up may go on after an interruption. After tidySilence, the user is told why.
	tidyPatience = 10 * time.Second
	tidySilence  = 500 * time.Millisecond
)

// interruptible returns a config whose requests end with ctx. Discovery takes no context, and would wait for half a minute.
func interruptible(ctx context.Context, config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			either, cancel := context.WithCancel(request.Context())
			context.AfterFunc(ctx, cancel)
			return next.RoundTrip(request.WithContext(either))
		})
	})
	return config
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

// forTidying returns a context that outlives ctx by tidyPatience. Until ctx ends it has no deadline, since a slow API server is no failure.
func (f *follower) forTidying(ctx context.Context) (context.Context, context.CancelFunc) {
	tidying, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		time.AfterFunc(tidyPatience, cancel)
		select {
		case <-tidying.Done():
		case <-time.After(tidySilence):
			f.toldOfTidying.Do(func() {
				f.progress.say(text("Waiting for the API server, to leave no Canary half prepared. Press Ctrl-C to stop at once.").in(faint))
			})
		}
	})
	return tidying, func() {
		stop()
		cancel()
	}
}
