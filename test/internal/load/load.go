// Package load sends a steady stream of requests, and counts who answers.
package load

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"
)

const (
	// Rate is the requests per second. Every other one opens a new connection.
	Rate = 120
	// Window is the time that one Tally covers.
	Window = 250 * time.Millisecond

	requestTimeout = 5 * time.Second
)

// Tally counts the requests that were sent in one window.
type Tally struct {
	Start time.Time `json:"start"`
	// Answers counts by the response's body, and Failures by cause.
	Answers  map[string]int `json:"answers,omitempty"`
	Failures map[string]int `json:"failures,omitempty"`
}

// Run sends requests for url, with a Host header if one is given, until ctx ends. It calls report,
// possibly concurrently and out of order, as each window's last request ends. A slow answer does not slow the stream.
func Run(ctx context.Context, url, host string, report func(Tally)) {
	clients := []*http.Client{
		{Timeout: requestTimeout, Transport: &http.Transport{DisableKeepAlives: true}},
		{Timeout: requestTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: Rate}},
	}
	var windows sync.WaitGroup
	defer windows.Wait()

	for next := time.Now(); ctx.Err() == nil; {
		tally := Tally{Start: next, Answers: map[string]int{}, Failures: map[string]int{}}
		var (
			requests sync.WaitGroup
			counting sync.Mutex
		)
		for i := range int(Rate * Window / time.Second) {
			time.Sleep(time.Until(next))
			next = next.Add(time.Second / Rate)
			requests.Go(func() {
				answer, err := get(clients[i%len(clients)], url, host)
				counting.Lock()
				defer counting.Unlock()
				if err != nil {
					tally.Failures[err.Error()]++
				} else {
					tally.Answers[answer]++
				}
			})
		}
		windows.Go(func() {
			requests.Wait()
			report(tally)
		})
	}
}

func get(client *http.Client, url, host string) (string, error) {
	// A timeout does not say whether the address never answered, or an open connection went silent.
	stage := "connecting"
	ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{
		GetConn: func(string) { stage = "connecting" },
		GotConn: func(conn httptrace.GotConnInfo) {
			stage = "on a new connection"
			if conn.Reused {
				stage = "on a kept-alive connection"
			}
		},
	})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Host = host
	response, err := client.Do(request)
	if err != nil {
		return "", fmt.Errorf("%s: %w", stage, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("status %d", response.StatusCode)
	}
	return string(body), err
}
