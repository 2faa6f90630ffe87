package cli

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/canary-revert/revert/internal/printable"
)

const (
	hangingIndent = 2
	columnGap     = 3
	// narrowestProse is the least width at which a table's last column is still easy to read.
	narrowestProse = 30
)

// glyph is one character of a span.
type glyph struct {
	char   rune
	colour colour
}

func (g glyph) blank() bool   { return g.char == ' ' }
func (g glyph) visible() bool { return !g.blank() }

func widthOf(spans ...span) (width int) {
	for _, s := range spans {
		width += utf8.RuneCountInString(printable.Line(s.text))
	}
	return width
}

func longestWord(s span) (width int) {
	for word := range strings.FieldsSeq(s.text) {
		width = max(width, widthOf(span{text: word}))
	}
	return width
}

// wrap breaks spans into rows between words. A word that is longer than a row stays whole. A width of zero has no limit.
func wrap(spans []span, width, indent int) (rows [][]span) {
	if width == 0 || widthOf(spans...) <= width {
		return [][]span{spans}
	}
	var rest []glyph
	for _, s := range spans {
		for _, char := range printable.Line(s.text) {
			rest = append(rest, glyph{char, s.colour})
		}
	}
	for {
		end := rowEnd(rest, width)
		rows = append(rows, spansOf(rest[:end]))
		next := slices.IndexFunc(rest[end:], glyph.visible)
		if next < 0 {
			return rows
		}
		rest = append(slices.Repeat([]glyph{{char: ' '}}, indent), rest[end+next:]...)
	}
}

// rowEnd returns the end of the last word that fits, or else that of the first word.
func rowEnd(glyphs []glyph, width int) (end int) {
	for i, g := range glyphs {
		if g.blank() || i+1 < len(glyphs) && glyphs[i+1].visible() {
			continue
		}
		if i >= width && end > 0 {
			break
		}
		end = i + 1
	}
	return end
}

func spansOf(glyphs []glyph) (spans []span) {
	for i, g := range glyphs {
		if i == 0 || g.colour != glyphs[i-1].colour {
			spans = append(spans, span{colour: g.colour})
		}
		spans[len(spans)-1].text += string(g.char)
	}
	return spans
}

// spelledWord matches one word as shellWord writes it.
var spelledWord = regexp.MustCompile(`(?:'[^']*'|\\.|[^ '\\])+`)

// wrapCommand indents a command, and breaks it between words with the shell's line continuation.
func wrapCommand(command string, width int) (rows []string) {
	const continuation = ` \`
	row := " "
	for i, word := range spelledWord.FindAllString(command, -1) {
		if width > 0 && i > 0 && widthOf(span{text: row + " " + word + continuation}) > width {
			rows, row = append(rows, row+continuation), "   "
		}
		row += " " + word
	}
	return append(rows, row)
}
