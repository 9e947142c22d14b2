//go:build unix

package execx

import (
	"bufio"
	"cmp"
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/proctable"
)

// The watchdog is a shell, since a library has no program of its own to run.
// Pdeathsig cannot serve: it fires when the starting thread ends.
//
//go:embed watchdog.sh
var watchdogScript string

const (
	watchdogShell    = "/bin/sh"
	watchdogPatience = 30 * time.Second
	// watchdogFiles is how many descriptors above stderr are set or closed for
	// the watchdog. That rids it of locks that this process itself inherited.
	watchdogFiles = 61
)

// A watchdog stops the run if this process dies. A nil one does nothing.
type watchdog struct {
	cmd   *exec.Cmd
	input io.Writer
}

// startWatchdog returns once the watchdog is ready. It runs before the command
// does, so there is no moment without one.
func startWatchdog(p *Process) (*watchdog, error) {
	pipes, err := outputReaders(p.cmd, &p.streams)
	defer closeFiles(pipes)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(watchdogShell, watchdogArgs(p.tree.evidence.id, p.opts, len(pipes))...)
	cmd.Dir = "/"
	cmd.Env = []string{
		"script=" + watchdogScript, // as an argument it would flood ps
		"LC_ALL=C",
		"PATH=/usr/bin:/bin:" + os.Getenv("PATH"),
		markerVariable + "=" + os.Getenv(markerVariable),
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.ExtraFiles = make([]*os.File, watchdogFiles)
	copy(cmd.ExtraFiles, pipes)
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	answer, err := cmd.StdoutPipe()
	if err != nil {
		releaseUnstarted(cmd)
		return nil, err
	}
	defer answer.Close()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	dog := &watchdog{cmd: cmd, input: input}
	if err := awaitReady(p.ctx, answer); err != nil {
		dog.dismiss()
		return nil, err
	}
	return dog, nil
}

func watchdogArgs(id string, opts Options, pipes int) []string {
	target, grace, proc := "tree", "never", ""
	if opts.Target == Leader {
		target = "leader"
	}
	if opts.Grace != NoEscalation {
		grace = strconv.FormatFloat(opts.Grace.Seconds(), 'f', 3, 64)
	}
	if proctable.Usable() {
		proc = "proc"
	}
	leftovers := [...]string{StopGroup: "group", StopAll: "all", Keep: "keep"}[opts.Leftovers]
	return []string{
		"-c", `eval "$script"`, "procsafe-watchdog",
		id, strconv.Itoa(int(opts.signal())), target, leftovers, grace, strconv.Itoa(pipes), proc,
	}
}

func awaitReady(ctx context.Context, answer io.ReadCloser) error {
	ctx, cancel := context.WithTimeout(ctx, watchdogPatience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = answer.Close() })()
	line, _ := bufio.NewReader(answer).ReadString('\n')
	if line = strings.TrimSpace(line); line != "ready" {
		return errors.New(cmp.Or(line, watchdogShell+" did not answer"))
	}
	return nil
}

// outputReaders opens a read end of each output pipe that would lose its reader
// with this process.
func outputReaders(cmd *exec.Cmd, s *streams) ([]*os.File, error) {
	var readers []*os.File
	add := func(f *os.File, open func(fd uintptr) (int, error)) error {
		conn, err := f.SyscallConn()
		if err != nil {
			return err
		}
		var fd int
		if err := conn.Control(func(from uintptr) { fd, err = open(from) }); err != nil {
			return err
		}
		if err == nil {
			readers = append(readers, os.NewFile(uintptr(fd), "output"))
		}
		return err
	}
	for _, o := range s.outputs {
		if err := add(o.pipe, duplicate); err != nil {
			return readers, err
		}
	}
	stdout, _ := cmd.Stdout.(*os.File)
	stderr, _ := cmd.Stderr.(*os.File)
	for _, f := range slices.Compact([]*os.File{stdout, stderr}) {
		if !isOSPipe(f) || slices.Contains(s.childEnds, f) {
			continue
		}
		if err := add(f, openReadEnd); err != nil {
			return readers, err
		}
	}
	return readers, nil
}

func duplicate(fd uintptr) (int, error) { return unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) }

// openReadEnd gets at the read end of a pipe through its write end.
func openReadEnd(fd uintptr) (int, error) {
	path := "/proc/self/fd/" + strconv.Itoa(int(fd))
	reader, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		err = fmt.Errorf("keeping a StdoutPipe writable needs /proc; give the Cmd a writer instead: %w", errors.ErrUnsupported)
	}
	return reader, err
}

func (w *watchdog) started(pid int) {
	if w != nil {
		w.tell(progress("started " + strconv.Itoa(pid)))
	}
}

// tell ignores errors: a watchdog that someone has killed cannot be helped.
func (w *watchdog) tell(event progress) {
	if w != nil {
		_, _ = io.WriteString(w.input, string(event)+"\n")
	}
}

func (w *watchdog) dismiss() {
	if w != nil {
		_ = w.cmd.Process.Kill()
		_ = w.cmd.Wait()
	}
}
