//go:build unix

package runlog

import (
	"os"

	"golang.org/x/sys/unix"
)

// hold waits, since a reader may be looking whether the record is held.
func hold(record *os.File) bool { return unix.Flock(int(record.Fd()), unix.LOCK_EX) == nil }

// isHeld is also true if that cannot be told.
func isHeld(record *os.File) bool {
	if unix.Flock(int(record.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil {
		return true
	}
	_ = unix.Flock(int(record.Fd()), unix.LOCK_UN) // closing does it too, unless a fork has a copy
	return false
}
