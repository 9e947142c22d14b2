package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// printOutcomes prints the tool's output for each failed root, then the table,
// and returns the number of failures.
func printOutcomes(w io.Writer, outcomes []outcome) (failed int) {
	for _, o := range outcomes {
		if o.err != nil && o.output != "" {
			fmt.Fprintf(w, "\n--- %s\n%s\n", o.root, strings.TrimSpace(o.output))
		}
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nROOT\tRESULT\tINITS\tREUSED\tDOWNLOADED\tTIME\tDETAIL")
	for _, o := range outcomes {
		result, detail := "ok", o.summary
		if o.err != nil {
			result, detail = "failed", o.err.Error()
			failed++
		}
		detail, _, _ = strings.Cut(detail, "\n")
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%.1fs\t%s\n",
			o.root, result, o.init.Attempts, len(o.init.Reused), len(o.init.Downloaded), o.took.Seconds(), detail)
	}
	_ = table.Flush() // there is nowhere left to report it
	return failed
}

type rootKey struct{}

// withRoot names the root in every line that is logged under the context.
func withRoot(ctx context.Context, root string) context.Context {
	return context.WithValue(ctx, rootKey{}, root)
}

// A lineHandler prints records for people: "12:00:00 root: message key=value".
type lineHandler struct {
	out   *log.Logger
	attrs []slog.Attr
}

func newLineHandler(w io.Writer) lineHandler { return lineHandler{out: log.New(w, "", log.Ltime)} }

func (lineHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h lineHandler) WithGroup(string) slog.Handler { return h }

func (h lineHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Concat(h.attrs, attrs)
	return h
}

func (h lineHandler) Handle(ctx context.Context, record slog.Record) error {
	line := record.Message
	if root, ok := ctx.Value(rootKey{}).(string); ok {
		line = root + ": " + line
	}
	for _, attr := range slices.Concat(h.attrs, slices.Collect(record.Attrs)) {
		value := attr.Value.Resolve().String()
		if value == "" || strings.ContainsAny(value, " \n\"") {
			value = strconv.Quote(value)
		}
		line += " " + attr.Key + "=" + value
	}
	h.out.Print(line)
	return nil
}
