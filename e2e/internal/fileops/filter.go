package fileops

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets in the kernel's struct seccomp_data.
const (
	numberOffset       = 0
	architectureOffset = 4
	callerHighOffset   = 12 // the upper half of the instruction pointer
)

// Submit makes the operations in scope wait for the process at the other end
// of a Unix socket, which calls [Listen]. It cannot be undone.
func Submit(socket int, scope Scope) error {
	if len(systemCalls) == 0 {
		return fmt.Errorf("no table of system calls for %s: %w", runtime.GOARCH, errors.ErrUnsupported)
	}
	filter := filterFor(scope)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // both calls must come from one thread
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// Without WAIT_KILLABLE_RECV, the signal by which Go preempts a thread
	// would restart an operation that has been counted already.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
		unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_TSYNC_ESRCH
	listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("installing a seccomp filter with a listener: %w", errno)
	}
	defer unix.Close(int(listener))
	return unix.Sendmsg(socket, []byte{0}, unix.UnixRights(int(listener)), nil, 0)
}

func filterFor(scope Scope) []unix.SockFilter {
	allow := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}
	notify := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF}
	load := func(offset uint32) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}
	}
	const compare = unix.BPF_JMP | unix.BPF_JEQ

	filter := []unix.SockFilter{load(architectureOffset), {Code: compare, K: architecture, Jt: 1}, allow}
	if scope == Own {
		// Children inherit the filter. Most call from a C library, far from
		// this program's code, and so need not wait to be told that they may go on.
		here := uint64(reflect.ValueOf(Submit).Pointer())
		filter = append(filter, load(callerHighOffset), unix.SockFilter{Code: compare, K: uint32(here >> 32), Jt: 1}, allow)
	}
	filter = append(filter, load(numberOffset))
	for number, call := range systemCalls {
		if scope == Own || call.kind&Changes != 0 {
			filter = append(filter, unix.SockFilter{Code: compare, K: uint32(number), Jf: 1}, notify)
		}
	}
	return append(filter, allow)
}
