package lockfile

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/procsafe/procsafe/lockfile/internal/sidefile"
)

// A Holder describes a live process that holds a lock. It is advisory: show
// it, but do not signal its PID, which may belong to another PID namespace.
//
// The zero Holder is one that left no record: another program, or a child that
// inherited the lock from a process that has since released it or died.
type Holder struct {
	PID     int
	Host    string
	Purpose string    // its Options.Purpose
	Since   time.Time // when it got the lock or, in [Status.Waiters], began to wait
}

// String describes the holder on one line.
func (h Holder) String() string {
	if h.PID == 0 {
		return "an unknown process"
	}
	text := fmt.Sprintf("pid %d on %s since %s", h.PID, h.Host, h.Since.UTC().Format(time.RFC3339))
	if h.Purpose != "" {
		text += fmt.Sprintf(" for %q", h.Purpose)
	}
	return text
}

// oldestFirst returns the processes that records describe.
func oldestFirst(records []sidefile.Record) []Holder {
	slices.SortFunc(records, func(a, b sidefile.Record) int { return cmp.Compare(a.Time, b.Time) })
	return describe(records)
}

func describe(records []sidefile.Record) []Holder {
	var holders []Holder
	for _, r := range records {
		var holder Holder
		if r.PID != 0 {
			holder = Holder{r.PID, r.Host, r.Purpose, time.Unix(0, r.Time)}
		}
		holders = append(holders, holder)
	}
	return holders
}

// refusal adds to cause who is in the way.
func refusal(cause error, records []sidefile.Record) error {
	switch holders := oldestFirst(records); len(holders) {
	case 0:
		return fmt.Errorf("held by %v: %w", Holder{}, cause)
	case 1:
		return fmt.Errorf("held by %v: %w", holders[0], cause)
	default:
		return fmt.Errorf("held by %v and %d more: %w", holders[0], len(holders)-1, cause)
	}
}
