//go:build unix

// Package inherited ends file locks that child processes have inherited.
package inherited

import (
	"os"

	"golang.org/x/sys/unix"
)

// Supported reports whether a child can inherit a file lock on this system.
const Supported = true

// UnlockForAll frees the lock in every process that has inherited file, such
// as a daemon that a run left on purpose. Closing the file would not.
func UnlockForAll(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // on failure the lock lasts as long as they do
}
