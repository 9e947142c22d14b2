package testkit

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Descendants lists the processes below pid, parents first. It shares no code
// with the library, so that tests can use it to judge the library.
func Descendants(pid int) []int {
	children := map[string][]int{}
	stats, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, path := range stats {
		if fields := statFields(path); len(fields) > 1 {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			children[fields[1]] = append(children[fields[1]], child)
		}
	}
	tree := []int{pid}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[strconv.Itoa(tree[i])]...)
	}
	return tree[1:]
}

// statFields returns what follows the name: state, parent, and so on.
func statFields(path string) []string {
	stat, _ := os.ReadFile(path) // empty once the process has gone
	return strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
}

// KillTree does to an unreaped child and its descendants what losing a pod
// does: none gets to react to the death of another. It returns once all have
// ended; the caller still reaps the child.
func KillTree(pid int) {
	var frozen []int
	for fresh := []int{pid}; len(fresh) > 0; {
		signalAll(fresh, syscall.SIGSTOP)
		frozen = append(frozen, fresh...)
		fresh = slices.DeleteFunc(Descendants(pid), func(p int) bool { return slices.Contains(frozen, p) })
	}
	// Children first: when a parent dies, the kernel wakes its stopped group.
	slices.Reverse(frozen)
	signalAll(frozen, syscall.SIGKILL)
	settle(Patience, func() bool { return !slices.ContainsFunc(frozen, running) })
}

func signalAll(pids []int, signal syscall.Signal) {
	for _, pid := range pids {
		_ = syscall.Kill(pid, signal) // it may have just ended
	}
}

// running counts threads too: a zombie's other threads keep its files open.
func running(pid int) bool {
	stats, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*/stat")
	return slices.ContainsFunc(stats, func(path string) bool {
		fields := statFields(path)
		return len(fields) > 0 && fields[0] != "Z"
	})
}
