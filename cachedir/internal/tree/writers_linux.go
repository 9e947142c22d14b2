package tree

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// writerPatience outlasts any fork, and ends the wait for a file that its
// writer forgot to close.
const writerPatience = 5 * time.Second

// AwaitWriters returns once the executables in dir can be run. A child that
// any goroutine forked while one was being written has it open until its own
// exec, and until then running it fails with "text file busy".
func AwaitWriters(dir string) error {
	deadline := time.Now().Add(writerPatience)
	return walkFiles(dir, func(path string, info fs.FileInfo) error {
		for info.Mode().IsRegular() && info.Mode()&0o111 != 0 && hasWriter(path) && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
		return nil
	})
}

// hasWriter asks for a read lease, which a file that is open for writing
// cannot have.
func hasWriter(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_UNLCK) // closing ends it too
	}
	return errors.Is(err, unix.EAGAIN)
}
