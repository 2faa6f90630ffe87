package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/term"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const counterInterval = 250 * time.Millisecond

// progress shows hand-backs as they go. On a terminal each has a line that is
// redrawn in place. Elsewhere, each change is a plain line of its own.
type progress struct {
	terminal
	// size returns the terminal's, and is nil if there is none.
	size func() (width, height int)

	mu       sync.Mutex
	running  []Status
	onScreen int
}

func (s *Session) newProgress() *progress {
	out := s.Out
	if s.Output != "" {
		out = s.ErrOut
	}
	return newProgress(out)
}

func newProgress(out io.Writer) *progress {
	p := &progress{terminal: newTerminal(out)}
	if file, is := out.(*os.File); is && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.size = func() (int, int) {
			width, height, _ := term.GetSize(int(file.Fd()))
			return max(width, 20), max(height, 3)
		}
	}
	return p
}

func (p *progress) index(key client.ObjectKey) int {
	return slices.IndexFunc(p.running, func(other Status) bool { return other.key() == key })
}

// update shows where a hand-back stands now.
func (p *progress) update(status Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var previous Status
	if i := p.index(status.key()); i >= 0 {
		previous, p.running[i] = p.running[i], status
	} else {
		p.running = append(p.running, status)
	}
	if p.size != nil {
		p.redraw(nil)
	} else if !status.sameAs(previous) {
		p.line(status.summary("")...)
	}
}

// end gives a hand-back its last line, which stays.
func (p *progress) end(status Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := p.index(status.key()); i >= 0 {
		said := p.running[i].Phase == status.Phase && p.running[i].Message == status.Message
		if p.running = slices.Delete(p.running, i, i+1); said && p.size == nil {
			return
		}
	}
	p.redraw(status.summary(""))
}

func (p *progress) say(spans ...span) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.redraw(spans)
}

// redraw replaces the running hand-backs' lines, and first writes one that stays, unless that is nil.
func (p *progress) redraw(lasting []span) {
	if p.onScreen > 0 {
		_, _ = fmt.Fprintf(p.out, "\x1b[%dF\x1b[J", p.onScreen)
	}
	if lasting != nil {
		p.line(lasting...)
	}
	if p.size == nil {
		return
	}
	// Only rows that were counted, and have not scrolled off the top, can be erased again.
	width, height := p.size()
	p.onScreen = 0
	for _, status := range p.running {
		rows, taken := wrap(status.summary(" "+status.age(time.Now())), width-1, hangingIndent), 0
		for _, row := range rows {
			taken += 1 + (widthOf(row...)-1)/width
		}
		if p.onScreen+taken >= height {
			return
		}
		p.onScreen += taken
		for _, row := range rows {
			p.verbatim(row...)
		}
	}
}

// counter shows on a terminal how many items are done, once that has taken a moment. Finish erases it.
func (p *progress) counter(doing string, total int) (advance, finish func()) {
	done, due := 0, time.Now().Add(counterInterval)
	advance = func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if done++; p.size != nil && done < total && time.Now().After(due) {
			p.redraw(nil)
			p.verbatim(text("%s: %d of %d", doing, done, total).in(faint))
			p.onScreen, due = 1, time.Now().Add(counterInterval)
		}
	}
	return advance, func() { p.say() }
}
