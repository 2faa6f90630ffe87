// Command web is the sample application on kind. It answers every request with its revision.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

func main() {
	// These repeat the annotations that steer a simulated pod.
	if reason := os.Getenv("FAIL_WITH"); reason != "" {
		log.Fatal("told to fail: ", reason)
	}
	if delay, err := time.ParseDuration(os.Getenv("START_AFTER")); err == nil {
		time.Sleep(delay)
	}
	if err := serve(os.Getenv("REVISION")); err != nil {
		log.Fatal(err)
	}
}

// serve finishes the requests in flight on SIGTERM. It does not linger to cover for a missing drain.
func serve(revision string) error {
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	server := &http.Server{
		Addr: ":8080", ReadHeaderTimeout: 10 * time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, revision) }),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	select {
	case err := <-failed:
		return err
	case <-terminated.Done():
		return server.Shutdown(context.Background())
	}
}
