// Command load is the load generator on kind. It prints one line of JSON for each window of requests.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/canary-revert/revert/test/internal/load"
)

func main() {
	url := flag.String("url", "", "Where to send requests")
	host := flag.String("host", "", "Their Host header")
	limit := flag.Duration("for", 5*time.Minute, "When to stop at the latest")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, *limit)
	defer cancel()

	lines := log.New(os.Stdout, "", 0)
	load.Run(ctx, *url, *host, func(tally load.Tally) {
		line, _ := json.Marshal(tally) // Counts and a time always encode.
		lines.Printf("%s", line)
	})
}
