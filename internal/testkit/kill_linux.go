package testkit

import (
	"slices"
	"syscall"
	"time"
)

// KillTree does to an unreaped child and its descendants what losing a pod
// does: none gets to react to the death of another. It returns once all have
// ended; the caller still reaps the child.
func KillTree(pid int) {
	killAll(func() []int { return append(Descendants(pid), pid) })
}

func killAll(list func() []int) {
	frozen := freeze(list)
	leaders := slices.DeleteFunc(slices.Clone(frozen), func(pid int) bool { return groupOf(pid) != pid })
	// When a stopped group loses its last tie to its session, the kernel wakes
	// it with SIGHUP, at which git removes its locks. The death of a parent can
	// do that, and so can a member's: so children go first, and a group at once.
	for _, pid := range slices.Backward(frozen) {
		if slices.Contains(leaders, pid) {
			send(-pid, syscall.SIGKILL)
		} else if !slices.Contains(leaders, groupOf(pid)) {
			send(pid, syscall.SIGKILL)
		}
	}
	// A zombie's other threads keep its files open.
	running := func(pid int) bool { return anyThreadOutside("Z", pid) }
	settle(Patience, func() bool { return !slices.ContainsFunc(frozen, running) })
}

// freeze stops what list finds, and returns it with parents first.
func freeze(list func() []int) (frozen []int) {
	depths := map[int]int{}
	parentsFirst := func(a, b int) int { return depths[a] - depths[b] }
	for {
		fresh := slices.DeleteFunc(list(), func(pid int) bool { return slices.Contains(frozen, pid) })
		if len(fresh) == 0 {
			return slices.SortedStableFunc(slices.Values(frozen), parentsFirst)
		}
		for _, pid := range fresh {
			depths[pid] = depth(pid)
		}
		slices.SortStableFunc(fresh, parentsFirst)
		for _, pid := range fresh {
			send(pid, syscall.SIGSTOP)
		}
		// Threads run on, and can fork, until one of them takes the signal. One
		// that waits for the exec of a stopped child never does.
		moving := func(pid int) bool { return anyThreadOutside("TZD", pid) }
		settle(time.Second, func() bool { return !slices.ContainsFunc(fresh, moving) })
		frozen = append(frozen, fresh...)
	}
}

// groupOf returns -1 for a process that has gone.
func groupOf(pid int) int {
	group, err := syscall.Getpgid(pid)
	if err != nil {
		return -1
	}
	return group
}

func send(pid int, signal syscall.Signal) {
	_ = syscall.Kill(pid, signal) // it may have just ended
}
