package testkit

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// FailSyscall makes one system call fail, for good, in this process and all
// that it starts. It plays an old kernel or a poor file system in a helper.
func FailSyscall(number uint32, errno unix.Errno) error {
	return failIf(errno, word{0, number})
}

// FailFcntl is [FailSyscall] for one command of fcntl.
func FailFcntl(command uint32, errno unix.Errno) error {
	const secondArgument = 24 // its low half, on a little-endian machine
	return failIf(errno, word{0, unix.SYS_FCNTL}, word{secondArgument, command})
}

// A word is a value at an offset of the kernel's struct seccomp_data.
type word struct{ offset, value uint32 }

func failIf(errno unix.Errno, all ...word) error {
	var filter []unix.SockFilter
	for i, w := range all {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: w.offset},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: w.value, Jf: uint8(2*(len(all)-i) - 1)})
	}
	filter = append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(errno)},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // both calls must come from one thread
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if _, _, err := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); err != 0 {
		return err
	}
	return nil
}
