//go:build unix

package execx

import (
	"os"

	"golang.org/x/sys/unix"
)

// maxPipeSize is the most that Linux lets an ordinary user put in a pipe.
const maxPipeSize = 1 << 20

// readBuffered returns what a pipe holds, without waiting, and whether anyone
// still has it open for writing.
func readBuffered(pipe *os.File) (data []byte, held bool) {
	conn, err := pipe.SyscallConn()
	if err != nil {
		return nil, false
	}
	_ = conn.Control(func(fd uintptr) {
		data = make([]byte, maxPipeSize+1)
		n, _ := unix.Read(int(fd), data[:maxPipeSize])
		n = max(n, 0)
		more, _ := unix.Read(int(fd), data[n:n+1]) // 0 only at the end
		data, held = data[:n+max(more, 0)], more != 0
	})
	return data, held
}
