package faults

import (
	"io"
	"log"
	"time"
)

var quiet = log.New(io.Discard, "", 0)

type chunk struct {
	data    []byte
	arrived time.Time
}

// delayed is the body of a watch, as the client gets it.
type delayed struct {
	*io.PipeReader
	upstream io.Closer
}

func (d delayed) Close() error {
	_ = d.PipeReader.Close()
	return d.upstream.Close()
}

// delay reads a watch as fast as it comes, since the API server drops a slow reader, and passes it on late.
func (p *Proxy) delay(body io.ReadCloser, resource string, cut <-chan struct{}) io.ReadCloser {
	chunks, ended := make(chan chunk, 1<<14), make(chan struct{})
	go func() {
		defer close(ended)
		for buffer := make([]byte, 32<<10); ; {
			n, err := body.Read(buffer)
			select {
			case chunks <- chunk{append([]byte(nil), buffer[:n]...), time.Now()}:
			case <-cut:
				return
			}
			if err != nil {
				return
			}
		}
	}()

	reader, writer := io.Pipe()
	go func() {
		defer writer.CloseWithError(errInjected)
		for {
			select {
			case <-cut:
				return
			case <-ended:
				return
			case next := <-chunks:
				for p.holds(next, resource) {
					select {
					case <-cut:
						return
					case <-ended:
						return
					case <-time.After(50 * time.Millisecond):
					}
				}
				if _, err := writer.Write(next.data); err != nil {
					return
				}
			}
		}
	}()
	return delayed{reader, body}
}

func (p *Proxy) holds(next chunk, resource string) bool {
	rules, _ := p.current()
	return rules.Lag != nil && time.Since(next.arrived) < rules.Lag(resource)
}
