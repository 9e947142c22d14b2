package lockfile

import "time"

const (
	// nestedPatience is how long a reader stays behind a writer before it
	// suspects that the readers inside are waiting for it.
	nestedPatience = 3 * time.Second

	// maxDepth keeps the patience, which is days by then, from overflowing.
	maxDepth = 8
)

// mayJoinReaders judges whether a reader that has waited since started may
// pass the queue, and the depth that it then has.
//
// It can be nested only in a reader that was inside before it came, or in one
// that left no record. Each level of passing makes the next four times as
// patient, so a stream of slow readers ends by leaving a gap for the writer.
func mayJoinReaders(holders []record, started, now time.Time) (depth int, ok bool) {
	outer, found := maxDepth, false
	for _, holder := range holders {
		if holder.Shared && holder.Since.Before(started) {
			outer, found = min(outer, max(holder.Depth, 0)), true
		}
	}
	if len(holders) == 0 {
		outer, found = 0, true
	}
	return outer + 1, found && now.Sub(started) >= nestedPatience<<(2*outer)
}
