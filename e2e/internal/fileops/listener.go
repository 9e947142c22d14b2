package fileops

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Listener receives the operations of one process that has called [Submit].
type Listener struct {
	fd    int
	pid   int
	scope Scope
}

// request is the kernel's struct seccomp_notif.
type request struct {
	id     uint64
	thread uint32
	_      uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// response is the kernel's struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	errno int32 // negative
	flags uint32
}

// Listen waits for the process pid to call [Submit] with the same scope.
func Listen(socket, pid int, scope Scope) (*Listener, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return nil, errors.Join(errors.New("the process installed no filter"), err)
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return nil, err
	}
	// Only for speed, from Linux 6.6 on: both sides then share one core.
	_ = unix.IoctlSetInt(fds[0], unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return &Listener{fd: fds[0], pid: pid, scope: scope}, nil
}

// Serve calls decide before each operation, one at a time. The operation is
// made if decide returns 0, and otherwise fails with that error. Serve closes
// the listener and returns when the process and all its descendants are gone.
func (l *Listener) Serve(decide func(Op) unix.Errno) error {
	defer unix.Close(l.fd)
	for {
		ready := []unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLIN}}
		_, err := unix.Poll(ready, -1)
		switch {
		case ready[0].Revents&unix.POLLHUP != 0:
			return nil
		case ready[0].Revents&unix.POLLIN != 0:
			err = l.answer(decide)
		}
		// ENOENT: the caller was interrupted or killed while it waited.
		if err != nil && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
}

func (l *Listener) answer(decide func(Op) unix.Errno) error {
	var req request
	if err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&req)); err != nil {
		return err
	}
	reply := response{id: req.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	if op, inScope := l.describe(req); inScope {
		if errno := decide(op); errno != 0 {
			reply = response{id: req.id, errno: -int32(errno)}
		}
	}
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply))
}

func (l *Listener) ioctl(command uintptr, arg unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l.fd), command, uintptr(arg)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}

func (l *Listener) describe(req request) (op Op, inScope bool) {
	call := systemCalls[req.number]
	kind, isFileOp := kindOf(req)
	switch l.scope {
	case Own:
		// Signal 0 sends nothing, and fails for a thread of another process.
		inScope = isFileOp && unix.Tgkill(l.pid, int(req.thread), 0) == nil
	case TreeChanges:
		inScope = kind&Changes != 0
	}
	if !inScope {
		return Op{}, false
	}
	return Op{Name: call.name, Kind: kind, Path: pathOf(req, call)}, true
}

// kindOf also tells apart the calls whose work depends on an argument.
func kindOf(req request) (kind Kind, isFileOp bool) {
	switch req.number {
	case unix.SYS_OPENAT:
		if flags := req.args[2]; flags&unix.O_CREAT == 0 && flags&unix.O_TMPFILE != unix.O_TMPFILE {
			return NeedsDescriptor | NeedsPermission, true
		}
	case unix.SYS_FCNTL:
		switch req.args[1] {
		case unix.F_DUPFD, unix.F_DUPFD_CLOEXEC:
			return NeedsDescriptor, true
		case unix.F_GETFD, unix.F_SETFD, unix.F_GETFL, unix.F_SETFL:
			return 0, false
		}
	}
	return systemCalls[req.number].kind, true
}

// pathOf gives what it can: the caller may have been killed, or have passed a
// descriptor that is not open.
func pathOf(req request, call systemCall) string {
	var path string
	if call.path != none {
		path = readString(int(req.thread), uintptr(req.args[call.path]))
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	var start string
	if call.fd != none && int32(req.args[call.fd]) != unix.AT_FDCWD {
		start, _ = os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", req.thread, int32(req.args[call.fd])))
	} else if call.path != none {
		start, _ = os.Readlink(fmt.Sprintf("/proc/%d/cwd", req.thread))
	}
	return filepath.Join(start, path)
}

func readString(thread int, address uintptr) string {
	var buffer [unix.PathMax]byte
	local := unix.Iovec{Base: &buffer[0]}
	local.SetLen(len(buffer))
	// The read is short, or fails, where the thread's memory ends.
	_, _ = unix.ProcessVMReadv(thread, []unix.Iovec{local}, []unix.RemoteIovec{{Base: address, Len: len(buffer)}}, 0)
	text, _, _ := bytes.Cut(buffer[:], []byte{0})
	return string(text)
}
