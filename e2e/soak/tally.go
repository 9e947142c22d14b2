package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
)

type resources struct{ Descriptors, Goroutines, Memory int64 }

// A tally sums up what the runners log.
type tally struct {
	mu       sync.Mutex
	log      *os.File
	messages map[string]int
	causes   map[string]int // of failures
	peak     resources
}

func newTally(logPath string) (*tally, error) {
	log, err := os.Create(logPath)
	return &tally{log: log, messages: map[string]int{}, causes: map[string]int{}}, err
}

func (t *tally) close() { _ = t.log.Close() }

// particulars are the paths, IDs and numbers that make equal failures differ.
var particulars = regexp.MustCompile(`/[^\s'":]+|[0-9a-f-]{12,}|\d\d+\S*`)

func (t *tally) record(line string) {
	var record struct {
		resources
		Msg, Error string
	}
	if json.Unmarshal([]byte(line), &record) != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Fprintln(t.log, line)
	t.messages[record.Msg]++
	switch record.Msg {
	case betweenJobs:
		t.peak = resources{
			max(t.peak.Descriptors, record.Descriptors),
			max(t.peak.Goroutines, record.Goroutines),
			max(t.peak.Memory, record.Memory),
		}
	case jobFailed, finalFailed, pruneFailed:
		cause, _, _ := strings.Cut(record.Error, "\n")
		t.causes[fmt.Sprintf("%s: %.400s", record.Msg, particulars.ReplaceAllString(cause, "…"))]++
	}
}

func (t *tally) count(message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.messages[message]++
}

// print is for after the last runner has ended.
func (t *tally) print(w io.Writer) {
	for _, counts := range []map[string]int{t.messages, t.causes} {
		for _, text := range slices.Sorted(maps.Keys(counts)) {
			fmt.Fprintf(w, "%7d  %s\n", counts[text], text)
		}
		fmt.Fprintln(w)
	}
}
