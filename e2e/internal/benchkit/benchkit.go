// Package benchkit holds what the benchmark programs share: fair sampling and
// their tables.
package benchkit

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// Median returns the middle value, or the upper of two. values is not empty.
func Median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

// Interleave times each contender once a round and returns their medians. The
// order rotates, so a change in the machine's load falls on all of them.
func Interleave(rounds int, contenders ...func() error) ([]time.Duration, error) {
	samples := make([][]time.Duration, len(contenders))
	for round := range rounds {
		for place := range contenders {
			i := (round + place) % len(contenders)
			start := time.Now()
			if err := contenders[i](); err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], time.Since(start))
		}
	}
	medians := make([]time.Duration, len(contenders))
	for i := range samples {
		medians[i] = Median(samples[i])
	}
	return medians, nil
}

// Ratio is a divided by b.
func Ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// Round shortens a duration to three significant digits.
func Round(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

// Verdict is the last cell of a row that has a target.
func Verdict(met bool) string {
	if met {
		return "met"
	}
	return "SHORT"
}

// A Table is Markdown that also lines up in a terminal. Its first row is the
// header.
type Table [][]string

// Add appends a row.
func (t *Table) Add(cells ...string) { *t = append(*t, cells) }

// Print writes the table and an empty line.
func (t Table) Print(w io.Writer) {
	var widths []int
	for _, row := range t {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for n, row := range t {
		for i, cell := range row {
			fmt.Fprintf(w, "| %-*s ", widths[i], cell)
		}
		fmt.Fprintln(w, "|")
		if n == 0 {
			for _, width := range widths {
				fmt.Fprint(w, "|", strings.Repeat("-", width+2))
			}
			fmt.Fprintln(w, "|")
		}
	}
	fmt.Fprintln(w)
}
