package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"golang.org/x/term"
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
	// width is that of the screen. It is zero for a pipe or a file, whose lines are never broken.
	width int
}

func newTerminal(out io.Writer) terminal {
	t := terminal{out: out, colours: printers.AllowsColorOutput(out)}
	if file, is := out.(*os.File); is {
		t.width, _, _ = term.GetSize(int(file.Fd())) // It fails for anything but a terminal.
	}
	return t
}

// Say writes a sentence, broken between words to fit a terminal.
func Say(out io.Writer, sentence string) { newTerminal(out).line(span{text: sentence}) }

// line writes spans, broken between words where they do not fit.
func (t terminal) line(spans ...span) { t.hanging(hangingIndent, spans...) }

// hanging is line, with all rows but the first indented.
func (t terminal) hanging(indent int, spans ...span) {
	for _, row := range wrap(spans, t.width, indent) {
		t.verbatim(row...)
	}
}

// verbatim writes spans as one line, however long.
func (t terminal) verbatim(spans ...span) {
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

// command writes a shell command, so that it can be pasted even where it takes several rows.
func (t terminal) command(command string) {
	for _, row := range wrapCommand(command, t.width) {
		t.verbatim(span{text: row})
	}
}

// table aligns its rows as kubectl does. A tabwriter would count the colours' bytes as width.
// The last column is prose. It is broken inside its column, or goes below its row if that column is too narrow.
func (t terminal) table(header []string, rows [][]span) {
	titles := make([]span, len(header))
	for i, title := range header {
		titles[i] = span{title, bold}
	}
	rows = append([][]span{titles}, rows...)
	last, proseAt := len(header)-1, 0
	widths := make([]int, last)
	for i := range widths {
		for _, row := range rows {
			widths[i] = max(widths[i], widthOf(row[i])+columnGap)
		}
		proseAt += widths[i]
	}
	for _, row := range rows {
		var cells []span
		for i, width := range widths {
			cells = append(cells, row[i], text("%*s", width-widthOf(row[i]), ""))
		}
		if room := t.width - proseAt; t.width == 0 || room >= max(min(narrowestProse, widthOf(row[last])), longestWord(row[last])) {
			t.hanging(proseAt, append(cells, row[last])...)
			continue
		}
		if slices.ContainsFunc(row[:last], func(cell span) bool { return cell.text != "" }) {
			t.line(cells...)
		}
		if row[last].text != "" {
			t.hanging(2*hangingIndent, text("%*s", hangingIndent, ""), row[last])
		}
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
	if encoded = []byte(escaped.String() + "\n"); format == YAML {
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

// canAsk fails for a command that would have to ask, and has no terminal.
func (s *Session) canAsk(needNot bool) error {
	if !needNot && !printers.IsTerminal(s.In) {
		return usage("there is no terminal to ask on: give --yes to go ahead")
	}
	return nil
}
