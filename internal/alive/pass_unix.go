//go:build unix

package alive

import (
	"os"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// add appends a copy of file, at the first number that the child has no use for.
// ExtraFiles has no way to skip a number, as nil closes it. So a descriptor that
// the child would have got by itself is listed in its own place.
func (l *fileList) add(file *os.File) (err error) {
	for {
		number := 3 + len(l.files)
		var entry *os.File
		if isInheritable(number) {
			if entry, err = l.standIn(number); err != nil {
				return err
			}
		} else if number >= firstNumber {
			break
		}
		l.files = append(l.files, entry)
	}
	entry, err := l.duplicate(int(file.Fd()))
	if err == nil {
		l.files = append(l.files, entry)
	}
	return err
}

// borrowed keeps the Files that wrap the host's own descriptors reachable, by
// number, since collecting a File closes it.
var borrowed = struct {
	sync.Mutex
	files map[int]*os.File
}{files: map[int]*os.File{}}

// standIn returns a File for a descriptor of the host, and leaves that as it is.
// Closing a copy of a regular file would drop the host's fcntl locks on it, and
// wrapping a pipe or a socket could claim it in Go's poller.
func (l *fileList) standIn(number int) (*os.File, error) {
	var stat unix.Stat_t
	if unix.Fstat(number, &stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return l.duplicate(number)
	}
	borrowed.Lock()
	defer borrowed.Unlock()
	if borrowed.files[number] == nil {
		borrowed.files[number] = os.NewFile(uintptr(number), "inherited")
	}
	return borrowed.files[number], nil
}

// duplicate numbers the copy above what the host has inherited. Between fork and
// exec, Go overwrites the numbers just above the highest one in the list.
func (l *fileList) duplicate(number int) (*os.File, error) {
	copied, err := unix.FcntlInt(uintptr(number), unix.F_DUPFD_CLOEXEC, aboveInherited())
	if err != nil { // the limit on open files is lower
		copied, err = unix.FcntlInt(uintptr(number), unix.F_DUPFD_CLOEXEC, 3)
	}
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	file := os.NewFile(uintptr(copied), "copy")
	l.copies = append(l.copies, file)
	return file, nil
}

// aboveInherited looks as far as shells hand out numbers.
var aboveInherited = sync.OnceValue(func() int {
	number := 255
	for number > 2 && !isInheritable(number) {
		number--
	}
	return number + 1
})

func isInheritable(number int) bool {
	if runtime.GOOS == "darwin" { // where a new pipe is inheritable for an instant
		syscall.ForkLock.Lock()
		defer syscall.ForkLock.Unlock()
	}
	flags, err := unix.FcntlInt(uintptr(number), unix.F_GETFD, 0)
	return err == nil && flags&unix.FD_CLOEXEC == 0
}
