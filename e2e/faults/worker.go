package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/fileops"
	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/internal/testkit"
)

// An order names the step that a worker is to take.
type order string

const (
	earlierStep order = "earlier"
	firstStep   order = "first"
	nextStep    order = "next"
)

// An outcome is what a call returned.
type outcome struct {
	Result string
	Err    string // "": nil
	Hung   bool   // it ran until its deadline
}

const (
	listenerSocket = 3 // the first of ExtraFiles

	// workerMarker is in the environment of a worker and of all that it starts.
	workerMarker = "PROCSAFE_FAULTS_WORKER=1"
)

// runWorker makes the calls that it is ordered to, until its input ends.
func runWorker(dir, name, scope string) error {
	if err := errors.Join(fileops.Submit(listenerSocket, fileops.Scope(scope)), unix.Close(listenerSocket)); err != nil {
		return err
	}
	sc := scenarioNamed(name)
	for orders := json.NewDecoder(os.Stdin); ; {
		var o order
		if orders.Decode(&o) != nil {
			return nil
		}
		ctx, cancel := context.WithTimeout(context.Background(), testkit.Patience)
		result, err := sc.step(o).call(ctx, site(dir))
		out := outcome{Result: result, Err: explain(err), Hung: ctx.Err() != nil}
		cancel()
		if err := json.NewEncoder(os.Stdout).Encode(out); err != nil {
			return err
		}
	}
}

// explain adds the tool's words, which the library keeps out of its errors.
func explain(err error) string {
	var git *gitguard.Error
	var init *cachedir.Error
	switch {
	case err == nil:
		return ""
	case errors.As(err, &git):
		return fmt.Sprintf("%v %q", err, git.Stderr)
	case errors.As(err, &init):
		return fmt.Sprintf("%v %q", err, init.Output)
	}
	return err.Error()
}

// A worker is the lab's side of a process in runWorker.
type worker struct {
	cmd      *exec.Cmd
	orders   *json.Encoder
	outcomes *json.Decoder
	hangUp   func() error
	allGone  chan struct{} // the worker and its descendants have ended

	mu     sync.Mutex
	decide func(fileops.Op) unix.Errno // nil between calls
}

func (l *lab) startWorker(scope fileops.Scope) *worker {
	sockets := must(unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(sockets[0])
	theirs := os.NewFile(uintptr(sockets[1]), "listener socket")

	cmd := self(workerRole, string(l.site), l.scenario.name, string(scope))
	cmd.Env, cmd.Dir = append(os.Environ(), workerMarker), l.safe()
	cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = os.Stderr, []*os.File{theirs}, &syscall.SysProcAttr{Setpgid: true}
	input, output := must(cmd.StdinPipe()), must(cmd.StdoutPipe())
	mustDo(errors.Join(cmd.Start(), theirs.Close()))

	w := &worker{cmd: cmd, orders: json.NewEncoder(input), outcomes: json.NewDecoder(output), hangUp: input.Close, allGone: make(chan struct{})}
	listener := must(fileops.Listen(sockets[0], cmd.Process.Pid, scope))
	go func() {
		defer close(w.allGone)
		mustDo(listener.Serve(func(op fileops.Op) unix.Errno {
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.decide == nil {
				return 0
			}
			return w.decide(op)
		}))
	}()
	return w
}

// call has the worker take a step, and asks decide, which may be nil, before
// each of its operations. returned is false if the worker died first.
func (w *worker) call(o order, decide func(fileops.Op) unix.Errno) (out outcome, returned bool) {
	w.setDecide(decide)
	defer w.setDecide(nil)
	defer time.AfterFunc(2*testkit.Patience, killWorkers).Stop() // it ignores its context
	returned = w.orders.Encode(o) == nil && w.outcomes.Decode(&out) == nil
	return out, returned
}

func (w *worker) setDecide(decide func(fileops.Op) unix.Errno) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.decide = decide
}

// abandoned finds the files under dir that the worker has open, and processes
// that it started which do not end. A lock is such a file.
func (w *worker) abandoned(dir string) (err error) {
	for _, link := range must(filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", w.cmd.Process.Pid))) {
		if path, _ := os.Readlink(link); strings.HasPrefix(path, dir) {
			err = errors.Join(err, fmt.Errorf("%s is still open", path))
		}
	}
	for _, p := range testkit.Marked(workerMarker) {
		if p.PID != w.cmd.Process.Pid && !endsSoon(p.PID) {
			argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID))
			err = errors.Join(err, fmt.Errorf("%q is still running", argv))
		}
	}
	return err
}

// endsSoon gives a process that has been signalled the time to act on it.
func endsSoon(pid int) bool {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return true
	}
	defer unix.Close(fd)
	for {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 10_000); !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// killWorkers ends the worker and what it started as a power cut does: none
// gets to clean up.
func killWorkers() { testkit.KillMarked(workerMarker) }

func (w *worker) close() {
	_ = w.hangUp()
	_ = w.cmd.Wait() // it may have been killed
	killWorkers()
	reapOrphans()
	<-w.allGone
}

// reapOrphans collects what a killed worker left to the first process. The
// lab's own children have either been waited for or are still running.
func reapOrphans() {
	for {
		if pid, _ := unix.Wait4(-1, nil, unix.WNOHANG, nil); pid <= 0 {
			return
		}
	}
}
