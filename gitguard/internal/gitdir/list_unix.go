//go:build unix

package gitdir

import (
	"os"
	"syscall"
)

// listFlags refuses a FIFO, and spares os.OpenFile from switching the
// descriptor's mode twice.
const listFlags = os.O_RDONLY | syscall.O_DIRECTORY | syscall.O_NONBLOCK
