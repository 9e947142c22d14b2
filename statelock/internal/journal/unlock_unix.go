//go:build unix

package journal

import (
	"os"

	"golang.org/x/sys/unix"
)

// unlockForAll frees a lock in every process that has inherited file.
func unlockForAll(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN) // closing the file follows
}
