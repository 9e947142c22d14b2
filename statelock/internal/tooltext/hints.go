package tooltext

import (
	"strings"

	"github.com/procsafe/procsafe/internal/tf"
)

// Every phrase that a Scanner acts on outside a lock error contains a hint.
var hints = [...]string{
	"rror", "locked", "to lock", "Creating...", "Modifying...", "Destroying...", "y complete!", " line ", "<<",
	"-exec)", "Warning", "wing actions", "Outputs:", "Two interrupts", "panic: ", "/leases", "Failed", "Do you",
	tf.BoxBottom,
}

// hintAt finds the hint, plus one, that starts with two bytes. No two hints
// share a place, which a test checks.
var hintAt = func() (table [1 << 12]uint8) {
	for i, hint := range hints {
		table[place(hint)] = uint8(i + 1)
	}
	return table
}()

func place(text string) uint { return (uint(text[0])<<5 ^ uint(text[1])) % (1 << 12) }

// mayMatter is a test that most lines of a long output fail. It reads the line
// once, and not once for each hint.
func mayMatter(line string) bool {
	for ; len(line) > 1; line = line[1:] {
		if found := hintAt[place(line)]; found != 0 && strings.HasPrefix(line, hints[found-1]) {
			return true
		}
	}
	return false
}
