package gitguard

import "time"

const (
	// defaultStaleAfter is longer than git holds any lock but gc's.
	defaultStaleAfter = 15 * time.Minute

	// presumedLength is how long a run whose runner died is taken to have lasted.
	// Without a bound, it would explain a hidden git's live lock days later.
	presumedLength = 15 * time.Minute

	// foreignGCLength is how long git believes a gc.pid from another host.
	foreignGCLength = 12 * time.Hour

	// leasePatience bounds the wait for other commands, after a lock error or
	// before a repair. The caller's retries repeat it.
	leasePatience = 5 * time.Second

	// A lease outlives its last holder by some milliseconds: a killed process
	// takes time to close it, and a fork elsewhere in this process holds a
	// copy until its exec.
	lingerTime = 200 * time.Millisecond
	lingerPoll = 4 * time.Millisecond

	// undoPatience bounds taking back a stopped merge, whose context has ended.
	undoPatience = time.Minute

	// pinPatience bounds looking up what a stopped command named. Whatever held that
	// git up may hold up this one too, and the next Sync looks again.
	pinPatience = time.Second
)
