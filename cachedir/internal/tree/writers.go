package tree

import (
	"io/fs"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// writerPatience outlasts any fork, and ends the wait for a file that its
// writer forgot to close.
const writerPatience = 5 * time.Second

// AwaitWriters returns once the executables in dir can be run. A child that
// any goroutine forked while one was being written has it open until its own
// exec, and until then running it fails with "text file busy". Only Linux can tell.
func AwaitWriters(dir string) error {
	deadline := time.Now().Add(writerPatience)
	return walkFiles(dir, func(path string, info fs.FileInfo) error {
		for info.Mode().IsRegular() && info.Mode()&0o111 != 0 && cmdutil.OpenForWriting(path) && time.Now().Before(deadline) {
			time.Sleep(time.Millisecond)
		}
		return nil
	})
}
