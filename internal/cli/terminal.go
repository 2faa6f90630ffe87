package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/yaml"

	"github.com/canary-revert/revert/internal/printable"
)

// colour is an ANSI code.
type colour string

const (
	plain  colour = ""
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
	cyan   colour = "36"
)

// span is text that may have come from the cluster.
type span struct {
	text   string
	colour colour
}

func text(format string, args ...any) span { return span{text: fmt.Sprintf(format, args...)} }

func (s span) in(c colour) span { return span{s.text, c} }

// terminal is the only way to the user's screen, and lets no control character through but its own.
type terminal struct {
	out     io.Writer
	colours bool
}

func newTerminal(out io.Writer) terminal { return terminal{out, printers.AllowsColorOutput(out)} }

func (t terminal) line(spans ...span) {
	var line strings.Builder
	for _, s := range spans {
		if safe := printable.Line(s.text); t.colours && s.colour != plain {
			fmt.Fprintf(&line, "\x1b[%sm%s\x1b[0m", s.colour, safe)
		} else {
			line.WriteString(safe)
		}
	}
	_, _ = fmt.Fprintln(t.out, strings.TrimRight(line.String(), " "))
}

// table aligns its rows as kubectl does. A tabwriter would count the colours' bytes as width.
func (t terminal) table(header []string, rows [][]span) {
	titles := make([]span, len(header))
	for i, title := range header {
		titles[i] = span{title, bold}
	}
	rows = append([][]span{titles}, rows...)
	widths := make([]int, len(header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell.text))
		}
	}
	for _, row := range rows {
		var spans []span
		for i, cell := range row {
			spans = append(spans, cell, text("%*s", widths[i]-utf8.RuneCountInString(cell.text)+3, ""))
		}
		t.line(spans...)
	}
}

// Print writes a value as json or yaml.
func Print(out io.Writer, format string, value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	// JSON leaves DEL and the C1 controls as they are, and some terminals obey those.
	var escaped strings.Builder
	for _, r := range string(encoded) {
		if r == '\n' || !unicode.IsControl(r) && !unicode.Is(unicode.Bidi_Control, r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	if encoded = []byte(escaped.String() + "\n"); format == "yaml" {
		if encoded, err = yaml.JSONToYAML(encoded); err != nil {
			return err
		}
	}
	_, err = out.Write(encoded)
	return err
}

// printItems writes the result of a command for -o.
func printItems[T any](s *Session, items []T) error {
	return Print(s.Out, s.Output, struct {
		Items []T `json:"items"`
	}{append([]T{}, items...)})
}

// ask returns whether the user answered yes. The answer is read from a terminal, which gives one line at a time.
func (s *Session) ask(ctx context.Context, question string) bool {
	_, _ = fmt.Fprintf(s.ErrOut, "%s [y/N] ", printable.Line(question))
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(s.In).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(answer))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
