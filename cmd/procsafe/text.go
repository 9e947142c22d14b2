package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/procsafe/procsafe/statelock"
)

// printable spells out whatever a terminal would act on instead of showing.
// Whoever took a lock or named a directory chose that text.
func printable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var shown strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError || !strconv.IsGraphic(r) {
			shown.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			shown.WriteRune(r)
		}
		text = text[size:]
	}
	return shown.String()
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+:,./-]+$`)

// shellWord returns text as one printable word for a POSIX shell.
func shellWord(text string) string {
	switch {
	case plainWord.MatchString(text):
		return text
	case printable(text) == text:
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	var format strings.Builder
	for _, b := range []byte(text) {
		if plainWord.Match([]byte{b}) && b != '%' && b != '-' {
			format.WriteByte(b)
		} else {
			fmt.Fprintf(&format, `\%03o`, b)
		}
	}
	return `"$(printf '` + format.String() + `')"`
}

// A screen is where a command writes for people. Nothing reaches it unescaped.
type screen struct{ out io.Writer }

// line writes the parts as one line.
func (s screen) line(parts ...string) { fmt.Fprintln(s.out, printable(strings.Join(parts, ""))) }

// section writes a table under its title, or else says that there is nothing.
func (s screen) section(title, nothing string, header []string, rows [][]string) {
	if len(rows) == 0 {
		s.line(nothing)
		return
	}
	if title != "" {
		s.line(title)
	}
	s.table(header, rows)
}

// table writes aligned columns, and "-" for an empty cell.
func (s screen) table(header []string, rows [][]string) {
	buffered := bufio.NewWriter(s.out) // or else each cell and its padding cost a system call
	columns := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{header}, rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = errors.Join(columns.Flush(), buffered.Flush()) // as with Fprintln, nobody is left to tell
}

// A report is what a command found or did. Its fields are the -json output.
type report interface{ print(screen) }

// printJSON also escapes the control characters that JSON allows as they are.
func printJSON(out io.Writer, r report) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	var escaped strings.Builder
	for _, r := range string(data) {
		if r == '\n' || strconv.IsGraphic(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(out, escaped.String())
	return err
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

func rows[T any](items []T, row func(T) []string) (all [][]string) {
	for _, item := range items {
		all = append(all, row(item))
	}
	return all
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

var colour = regexp.MustCompile("\x1b\\[[0-9;]*m")

// toolOutputOf shows what a failed command of procsafe's own has printed. Only a way out starts with a space.
func (s screen) toolOutputOf(err error) {
	if failed := new(statelock.Error); errors.As(err, &failed) {
		for line := range strings.Lines(colour.ReplaceAllString(failed.Output, "")) {
			s.line(strings.TrimSpace(line))
		}
	}
}
