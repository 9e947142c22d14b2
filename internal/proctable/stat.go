package proctable

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Ticks is a moment, in hundredths of a second since boot.
type Ticks = uint64

// A Process is one reading of /proc/PID/stat.
type Process struct {
	PID, PPID, PGID, SID int

	Comm  string // the program's name, cut to 15 bytes
	State byte   // R, S, D, T, Z, ... as in proc(5)
	Start Ticks  // of the fork

	Resident int64         // bytes
	CPU      time.Duration // with that of the children that it has waited for
	Forked   bool          // it still runs its parent's program, as a subshell does

	threads int
	caught  uint64 // like ignored
	ignored uint64 // a bit for each of the signals 1 to 31
	loading bool   // inside execve
}

// Dead reports whether the process has ended and only awaits its parent. A
// zombie whose other threads still run holds its files, and is not dead.
func (p Process) Dead() bool { return (p.State == 'Z' || p.State == 'X') && p.threads <= 1 }

// Busy reports whether the process is running, or waiting for a CPU or a disk.
func (p Process) Busy() bool { return p.State == 'R' || p.State == 'D' }

// Ignores reports whether the process ignores a standard signal.
func (p Process) Ignores(sig syscall.Signal) bool { return sig > 0 && p.ignored>>(sig-1)&1 == 1 }

// Catches reports whether the process has a handler for a standard signal.
func (p Process) Catches(sig syscall.Signal) bool { return sig > 0 && p.caught>>(sig-1)&1 == 1 }

// Refresh returns the present state of the same process. The error matches
// [ErrGone] if its pid is free or names another by now; any other proves nothing.
func (p Process) Refresh() (Process, error) {
	now, err := Stat(p.PID)
	if err == nil && now.Start != p.Start {
		return Process{}, ErrGone
	}
	return now, err
}

// Reread is [Process.Refresh] for a caller that waits for the process to end. One
// that cannot be read counts as unchanged, so this is no ground for a signal.
func (p Process) Reread() (now Process, same bool) {
	now, err := p.Refresh()
	if err != nil {
		return p, !errors.Is(err, ErrGone)
	}
	return now, true
}

// Stat reads one process. The error matches [ErrGone] if there is none.
func Stat(pid int) (Process, error) {
	path := Path(pid, "stat")
	p, err := unlessStuck(path, readStat)
	if err == nil {
		p.PID = pid
	}
	return p, err
}

func readStat(path string) (Process, error) {
	// Package os would double the system calls, on the hot path of a scan.
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if errors.Is(err, syscall.EMFILE) { // whether it exists can be told without a descriptor
		if _, err := os.Lstat(path); err != nil {
			return Process{}, markGone(err)
		}
	}
	if err != nil {
		return Process{}, markGone(&fs.PathError{Op: "open", Path: path, Err: err})
	}
	defer syscall.Close(fd)
	var buf [1024]byte
	n, err := syscall.Read(fd, buf[:])
	if err != nil {
		return Process{}, markGone(&fs.PathError{Op: "read", Path: path, Err: err})
	}
	p, err := parseStat(buf[:n])
	if err != nil {
		return Process{}, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

// Fields of stat, numbered as in proc(5).
const (
	fieldState     = 3
	fieldPPID      = 4
	fieldPGID      = 5
	fieldSID       = 6
	fieldFlags     = 9
	fieldUserTime  = 14 // then the system time, and both for its children
	fieldResident  = 24
	fieldCaught    = 34
	fieldThreads   = 20
	fieldStart     = 22
	fieldStartCode = 26
	fieldIgnored   = 33
)

const (
	flagForked       = 0x40
	flagExiting      = 0x4
	flagKernelThread = 0x200000
)

var errMalformed = errors.New("unknown format")

func parseStat(line []byte) (Process, error) {
	// The name may itself hold spaces and parentheses.
	open, end := bytes.IndexByte(line, '('), bytes.LastIndexByte(line, ')')
	if open < 0 || end < open {
		return Process{}, errMalformed
	}
	var fields [fieldCaught + 1]string
	rest := strings.TrimSpace(string(line[end+1:]))
	for i := fieldState; i < len(fields); i++ {
		fields[i], rest, _ = strings.Cut(rest, " ")
	}
	valid := len(fields[fieldState]) == 1
	number := func(field int) int64 {
		n, err := strconv.ParseInt(fields[field], 10, 64)
		valid = valid && err == nil
		return n
	}
	p := Process{
		PPID:     int(number(fieldPPID)),
		PGID:     int(number(fieldPGID)),
		SID:      int(number(fieldSID)),
		Comm:     string(line[open+1 : end]),
		Start:    uint64(number(fieldStart)),
		threads:  int(number(fieldThreads)),
		ignored:  uint64(number(fieldIgnored)),
		caught:   uint64(number(fieldCaught)),
		Resident: number(fieldResident) * int64(os.Getpagesize()),
		Forked:   number(fieldFlags)&flagForked != 0,
	}
	for field := fieldUserTime; field < fieldUserTime+4; field++ {
		p.CPU += time.Duration(number(field)) * 10 * time.Millisecond
	}
	hasProgram := number(fieldFlags)&(flagExiting|flagKernelThread) == 0
	if !valid {
		return Process{}, errMalformed
	}
	p.State = fields[fieldState][0]
	// Sandboxes that report no start time report no code address either.
	p.loading = hasProgram && p.Start != 0 && fields[fieldStartCode] == "0"
	return p, nil
}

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
