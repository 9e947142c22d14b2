package testkit

import (
	"cmp"
	"slices"

	"github.com/procsafe/procsafe/internal/proctable"
)

// Marked lists the live processes whose environment has the entry marker
// ("NAME=value"), oldest first. Unlike [Descendants], it finds orphans.
func Marked(marker string) []proctable.Process {
	all, err := proctable.List()
	if err != nil {
		panic(err) // an empty list would pass for "all have ended"
	}
	slices.SortStableFunc(all, func(a, b proctable.Process) int { return cmp.Compare(a.Start, b.Start) })
	return slices.DeleteFunc(all, func(p proctable.Process) bool {
		environ, _ := proctable.Environ(p.PID) // it has ended, or is not ours
		return p.Dead() || !slices.Contains(environ, marker)
	})
}

// KillMarked is [KillTree] for all that [Marked] lists.
func KillMarked(marker string) {
	killAll(func() (pids []int) {
		for _, p := range Marked(marker) {
			pids = append(pids, p.PID)
		}
		return pids
	})
}

// AwaitEnd reports whether the processes have ended within [Patience].
func AwaitEnd(processes []proctable.Process) bool {
	ended := func() bool {
		return !slices.ContainsFunc(processes, func(p proctable.Process) bool {
			now, same := p.Reread()
			return same && !now.Dead()
		})
	}
	settle(Patience, ended)
	return ended()
}
