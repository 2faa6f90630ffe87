// Package printable makes text from the cluster safe to show in a terminal, a log or an event.
package printable

import (
	"strings"
	"unicode"
)

const maxMessageRunes = 1000

// Message is Line, cut to a bounded length.
func Message(text string) string {
	runes := []rune(Line(text))
	if len(runes) > maxMessageRunes {
		return string(runes[:maxMessageRunes]) + "..."
	}
	return string(runes)
}

// Line replaces by a space whatever a terminal would obey instead of showing.
func Line(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}
