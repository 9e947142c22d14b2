package proctable

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// IsPending reports whether one of the standard signals has been sent to the
// process and waits for it, as it does while the process is stopped.
func IsPending(pid int, signals ...syscall.Signal) bool {
	status, _ := unlessStuck(Path(pid, "status"), os.ReadFile) // then none is known to be
	_, rest, _ := strings.Cut(string(status), "\nShdPnd:")
	var pending uint64
	_, _ = fmt.Sscanf(rest, "%x", &pending)
	return slices.ContainsFunc(signals, func(sig syscall.Signal) bool { return pending>>(sig-1)&1 == 1 })
}

// HasBusyThread reports whether any thread of the process is [Process.Busy].
func HasBusyThread(pid int) bool {
	threads, _ := os.ReadDir(Path(pid, "task")) // it has ended
	return slices.ContainsFunc(threads, func(entry os.DirEntry) bool {
		id, _ := strconv.Atoi(entry.Name())
		thread, err := Stat(id)
		return err == nil && thread.Busy()
	})
}
