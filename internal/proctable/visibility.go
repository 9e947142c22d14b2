package proctable

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// Visibility says how much of this PID namespace /proc shows.
type Visibility int

// The answers of [Check].
const (
	Missing    Visibility = iota // there is no /proc, or this is not Linux
	Foreign                      // its pids are those of another PID namespace
	Hidden                       // hidepid may hide other users' and non-dumpable processes
	Complete                     // it shows every process of this PID namespace
	Unreadable                   // it is there, but reading it has failed, as for lack of descriptors
)

// String returns a phrase for a reason or an error.
func (v Visibility) String() string {
	return map[Visibility]string{
		Missing:    "/proc is not available",
		Foreign:    "/proc belongs to another PID namespace",
		Hidden:     "/proc is mounted with hidepid",
		Complete:   "/proc shows every process",
		Unreadable: "/proc could not be read",
	}[v]
}

// Check reports how far the process table can be trusted. It says Hidden
// whenever hidepid is set, even to a caller that is exempt from it.
func Check() Visibility {
	if v, _ := namespace(); v != Complete {
		return v
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
		return Unreadable
	}
	if err != nil || hidesProcesses(string(mounts)) {
		return Hidden
	}
	return Complete
}

// Usable returns nil if /proc is there and its pids are this process's to use. The
// error matches [errors.ErrUnsupported] unless it is a failure to read, which may pass.
func Usable() error {
	v, err := namespace()
	if err == nil && v != Complete {
		err = fmt.Errorf("%s: %w", v, errors.ErrUnsupported)
	}
	return err
}

// namespace is Check without the look at hidepid. An error goes with Unreadable.
func namespace() (Visibility, error) {
	if runtime.GOOS != "linux" {
		return Missing, nil
	}
	status, err := os.ReadFile("/proc/self/status")
	switch {
	case err == nil && describesOwnNamespace(string(status), os.Getpid()):
		return Complete, nil
	case err == nil:
		return Foreign, nil
	case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission):
		return Unreadable, err
	}
	if _, err := os.Lstat("/proc/self"); err == nil {
		return Foreign, nil // the link dangles for a process outside the namespace
	}
	return Missing, nil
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
