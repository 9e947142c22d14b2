package pipes

import (
	"os"

	"golang.org/x/sys/unix"
)

// outputPipe is [os.Pipe], but keeps the command's end out of Go's poller. There it
// would be ready at once, and wake a thread for nothing.
func outputPipe() (r, w *os.File, err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, os.NewSyscallError("pipe2", err)
	}
	_, _ = unix.FcntlInt(uintptr(ends[0]), unix.F_SETFL, unix.O_NONBLOCK) // else it has no deadline, as on Windows
	return os.NewFile(uintptr(ends[0]), "|0"), os.NewFile(uintptr(ends[1]), "|1"), nil
}
