package proctable

import (
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// Visibility says how much of this PID namespace /proc shows.
type Visibility int

// The answers of [Check].
const (
	Missing  Visibility = iota // there is no /proc, or this is not Linux
	Foreign                    // its pids are those of another PID namespace
	Hidden                     // hidepid may hide other users' and non-dumpable processes
	Complete                   // it shows every process of this PID namespace
)

// String returns a phrase for a reason or an error.
func (v Visibility) String() string {
	switch v {
	case Foreign:
		return "/proc belongs to another PID namespace"
	case Hidden:
		return "/proc is mounted with hidepid"
	case Complete:
		return "/proc shows every process"
	default:
		return "/proc is not available"
	}
}

// Check reports how far the process table can be trusted. It says Hidden
// whenever hidepid is set, even to a caller that is exempt from it.
func Check() Visibility {
	if v := namespace(); v != Complete {
		return v
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil || hidesProcesses(string(mounts)) {
		return Hidden
	}
	return Complete
}

// Usable reports whether /proc is there and its pids are this process's to use.
func Usable() bool { return namespace() == Complete }

// namespace is Check without the look at hidepid.
func namespace() Visibility {
	if runtime.GOOS != "linux" {
		return Missing
	}
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		if _, err := os.Lstat("/proc/self"); err == nil {
			return Foreign // the link dangles for a process outside the namespace
		}
		return Missing
	}
	if !describesOwnNamespace(string(status), os.Getpid()) {
		return Foreign
	}
	return Complete
}

// describesOwnNamespace reads NSpid, which lists a pid for each namespace from
// that of /proc down to the process's own.
func describesOwnNamespace(status string, pid int) bool {
	for line := range strings.Lines(status) {
		name, value, _ := strings.Cut(line, ":")
		if (name == "Pid" || name == "NSpid") && strings.TrimSpace(value) != strconv.Itoa(pid) {
			return false
		}
	}
	return true
}

func hidesProcesses(mountinfo string) bool {
	const mountPoint = 4
	hidden := false
	for line := range strings.Lines(mountinfo) {
		fields := strings.Fields(line)
		if len(fields) <= mountPoint || fields[mountPoint] != "/proc" {
			continue
		}
		// The last mount covers the earlier ones.
		hidden = slices.ContainsFunc(strings.Split(fields[len(fields)-1], ","), func(option string) bool {
			return strings.HasPrefix(option, "hidepid=") && option != "hidepid=0" && option != "hidepid=off"
		})
	}
	return hidden
}
