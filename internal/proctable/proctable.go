// Package proctable reads Linux's process table from /proc.
//
// Every answer is out of date as soon as it is given. A pid names the same
// process only while [Process.Start] is unchanged.
package proctable

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// ErrGone reports that no process has the pid, or none that /proc shows.
var ErrGone = errors.New("no such process")

// List returns the processes that can be read, zombies included. It fails
// where /proc is not [Usable].
func List() ([]Process, error) {
	var all []Process
	err := Walk(func(p Process) { all = append(all, p) })
	return all, err
}

// listings bounds a Walk on a machine that never stops forking.
const listings = 4

// Walk calls visit for each process that can be read. It fails where /proc is
// not [Usable], and with [ErrStuck] after it has visited all the others.
//
// A process that forks and exits during one pass would hide both itself and
// its child, so Walk lists /proc again until nothing new has appeared.
func Walk(visit func(Process)) error { return WalkSince(time.Time{}, visit) }

// WalkSince is [Walk], but may skip processes that are older than since, at a
// fraction of the cost. Take since from [Cutoff].
func WalkSince(since time.Time, visit func(Process)) error {
	if err := Usable(); err != nil {
		return err
	}
	var stuck error
	seen := make(map[int]bool)
	for range listings {
		pids, err := listPIDs()
		if err != nil {
			return err
		}
		before := len(seen)
		for _, pid := range pids {
			if seen[pid] {
				continue
			}
			seen[pid] = true
			if !since.IsZero() && existedBefore(pid, since) {
				continue
			}
			p, err := Stat(pid)
			if err == nil {
				visit(p)
			} else if errors.Is(err, ErrStuck) {
				stuck = err
			} else if !errors.Is(err, ErrGone) && !errors.Is(err, fs.ErrPermission) {
				return err
			}
		}
		if len(seen) == before {
			break
		}
	}
	return stuck
}

// Cutoff returns a time for [WalkSince] that keeps the process pid, which was
// forked after began, and all that are younger. It is zero if there is none.
func Cutoff(pid int, began time.Time) time.Time {
	const coarseClock = 50 * time.Millisecond
	// The two differ if the wall clock has been set meanwhile.
	cutoff := began.Round(0)
	if other := time.Now().Round(0).Add(-time.Since(began)); other.Before(cutoff) {
		cutoff = other
	}
	cutoff = cutoff.Add(-coarseClock)
	if info, err := os.Lstat(Path(pid, "")); err != nil || info.ModTime().Before(cutoff) {
		return time.Time{} // an imitation of /proc, with times of its own
	}
	return cutoff
}

// existedBefore relies on the time of a process's directory, which is when it
// was first looked up and so no earlier than the fork.
func existedBefore(pid int, t time.Time) bool {
	info, err := os.Lstat("/proc/" + strconv.Itoa(pid))
	return err == nil && info.ModTime().Before(t)
}

func listPIDs() ([]int, error) {
	dir, err := os.Open("/proc")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	return pidsAmong(names), err
}

// Argv returns a process's arguments: none for a zombie or a kernel thread.
func Argv(pid int) ([]string, error) { return readStrings(pid, "cmdline") }

// Environ returns the environment that a process was started with. For another
// user's or a non-dumpable process the error matches [fs.ErrPermission].
func Environ(pid int) ([]string, error) { return readStrings(pid, "environ") }

// Children returns nothing where the kernel does not list them.
func Children(pid int) (children []int) {
	threads, _ := os.ReadDir(Path(pid, "task"))
	for _, thread := range threads {
		children = append(children, ReadPIDs(Path(pid, "task/"+thread.Name()+"/children"))...)
	}
	return children
}

// ReadPIDs returns those that a file of the kernel lists, and none if it cannot be read.
func ReadPIDs(path string) []int {
	list, _ := os.ReadFile(path)
	return pidsAmong(strings.Fields(string(list)))
}

func pidsAmong(words []string) (pids []int) {
	for _, word := range words {
		if pid, err := strconv.Atoi(word); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Cwd returns a process's working directory, as its own mount namespace names
// it. The kernel appends " (deleted)" to one that was removed.
func Cwd(pid int) (string, error) { return readLink(pid, "cwd") }

// Exe returns the path of a process's program, in the manner of [Cwd].
func Exe(pid int) (string, error) { return readLink(pid, "exe") }

// Descriptor returns what a process's descriptor refers to: a path, or a name
// such as "pipe:[1234]". For a closed one the error matches [ErrGone].
func Descriptor(pid, fd int) (string, error) { return readLink(pid, "fd/"+strconv.Itoa(fd)) }

// Path returns the path of an entry in a process's directory.
func Path(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

func readLink(pid int, name string) (string, error) {
	target, err := os.Readlink(Path(pid, name))
	return target, markGone(err)
}

func readStrings(pid int, name string) ([]string, error) {
	data, err := unlessStuck(Path(pid, name), os.ReadFile)
	if err == nil && len(data) == 0 {
		awaitExec(pid)
		data, err = unlessStuck(Path(pid, name), os.ReadFile)
	}
	if err != nil || len(data) == 0 {
		return nil, markGone(err)
	}
	return strings.Split(string(bytes.TrimSuffix(data, []byte{0})), "\x00"), nil
}

// awaitExec waits briefly for a process that is inside execve, where its
// arguments and environment read as empty.
func awaitExec(pid int) {
	for range 50 {
		if p, err := Stat(pid); err != nil || !p.loading {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

func markGone(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
		return fmt.Errorf("%w: %w", ErrGone, err)
	}
	return err
}

// Proportional returns the resident bytes of p, with each shared page divided
// among those who share it. Where that cannot be read, it is p.Resident.
func (p Process) Proportional() int64 {
	rollup, _ := unlessStuck(Path(p.PID, "smaps_rollup"), os.ReadFile)
	_, rest, _ := strings.Cut(string(rollup), "\nPss:")
	var kilobytes int64
	if _, err := fmt.Sscan(rest, &kilobytes); err != nil {
		if now, err := p.Refresh(); err == nil {
			return now.Resident
		}
	}
	return kilobytes << 10
}
