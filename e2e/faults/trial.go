package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/e2e/internal/fileops"
	"github.com/procsafe/procsafe/e2e/internal/volume"
)

// A harm is the failure of one of the checks that follow every trial.
type harm string

const (
	falseSuccess harm = "false success" // nil without the postcondition
	lostData     harm = "lost"          // a person's file or a record
	brokenLock   harm = "live lock gone"
	stuck        harm = "stuck" // the next call failed, or a call never ended
	abandoned    harm = "abandoned"
)

// A trial is one disturbed call, the next call, and the checks after each.
type trial struct {
	*lab
	fault  string
	number int
	struck string // what happened, and at which operation
	harms  map[harm]error
}

// begin restores the volume. It returns the function that ends the trial.
func (l *lab) begin(fault string, number int) (t *trial, end func()) {
	mustDo(l.disk.Restore())
	stop := func() {}
	if l.scenario.start != nil {
		stop = l.scenario.start(l)
	}
	t = &trial{lab: l, fault: fault, number: number, harms: map[harm]error{}}
	return t, func() {
		if len(t.harms) > 0 && l.job.Keep != "" {
			name := strings.ReplaceAll(fmt.Sprintf("%s.%s.%d", l.scenario.name, fault, number), "/", ".")
			must(run("/", "cp", "-a", l.volume(), filepath.Join(l.job.Keep, name)))
		}
		stop()
	}
}

func (l *lab) scope() fileops.Scope {
	if l.job.Campaign == failingCalls {
		return fileops.Own
	}
	return fileops.TreeChanges
}

// rehearse runs a trial in which nothing goes wrong, and returns its operations.
func (l *lab) rehearse() (ops []fileops.Op) {
	t, end := l.begin("none", 0)
	defer end()
	w := l.startWorker(l.scope())
	defer w.close()
	out := t.take(w, firstStep, func(op fileops.Op) unix.Errno {
		ops = append(ops, op)
		return 0
	})
	t.takeNext(w)
	if out.Err != "" || len(t.harms) > 0 {
		panic(fmt.Sprintf("%s fails with no fault: %s %v", l.scenario.name, out.Err, t.harms))
	}
	return ops
}

// faultTrial lets the fault strike at a point, and reports whether the call came
// that far. The same process makes the next call, as in a runner.
func (l *lab) faultTrial(f fault, at int) (reached bool) {
	t, end := l.begin(f.name, at)
	defer end()
	w := l.startWorker(l.scope())
	defer w.close()
	points := 0
	out, returned := w.call(firstStep, func(op fileops.Op) unix.Errno {
		if !f.isPoint(op) {
			return 0
		}
		if points++; points == at {
			t.struck = op.String()
		}
		errno := f.strike(points - at)
		t.logf("%4d %s %s", points, op, unix.ErrnoName(errno))
		return errno
	})
	f.lift()
	t.judge(w, firstStep, out, returned)
	t.takeNext(w)
	if points >= at || len(t.harms) > 0 {
		l.tally.add(t, out.Err == "")
	}
	return points >= at
}

// afterTheCall is a change that no call reaches.
const afterTheCall = math.MaxInt

// powerTrial cuts the power, and has a new process make the next call.
func (l *lab) powerTrial(image *volume.Image, c cut, number int) {
	t, end := l.begin("cut", number)
	defer end()
	mustDo(image.Flush())
	w := l.startWorker(fileops.TreeChanges)
	t.struck = "after the call"
	changes := 0
	out, returned := w.call(firstStep, func(op fileops.Op) unix.Errno {
		if !l.onVolume(op) || changes >= c.at {
			return 0
		}
		changes++
		t.logf("%4d %s", changes, op)
		if changes == c.writebackAt {
			t.logf("     writeback")
			mustDo(c.writeback())
		}
		if changes == c.at {
			t.struck = "before " + op.String()
			killWorkers()
		}
		return 0
	})
	w.close()
	if changes < c.writebackAt {
		t.logf("     writeback")
		mustDo(c.writeback())
	}
	mustDo(image.CutPower())

	switch {
	case changes < c.at && (!returned || out.Err != ""):
		t.found(stuck, fmt.Errorf("the call failed before the cut: %s", out.Err))
	case returned && l.scenario.first.durable:
		t.found(falseSuccess, l.scenario.first.holds(l, out.Result))
	}
	t.checkWorld()
	w = l.startWorker(fileops.Own)
	defer w.close()
	t.takeNext(w)
	l.tally.add(t, returned)
}

// takeNext makes the call that must succeed now that the fault is over.
func (t *trial) takeNext(w *worker) {
	if before := t.scenario.step(nextStep).before; before != nil {
		before(t.lab)
	}
	if out := t.take(w, nextStep, nil); out.Err != "" {
		t.found(stuck, fmt.Errorf("the next call: %s", out.Err))
	}
}

func (t *trial) take(w *worker, o order, decide func(fileops.Op) unix.Errno) outcome {
	out, returned := w.call(o, decide)
	t.judge(w, o, out, returned)
	return out
}

// judge makes the checks that follow any call.
func (t *trial) judge(w *worker, o order, out outcome, returned bool) {
	t.logf("the %s call returned %+v", o, out)
	switch {
	case !returned || out.Hung:
		t.found(stuck, fmt.Errorf("the %s call crashed or hung", o))
	case out.Err == "":
		if err := t.scenario.step(o).holds(t.lab, out.Result); err != nil {
			t.found(falseSuccess, fmt.Errorf("the %s call: %w", o, err))
		}
	}
	t.checkWorld()
	t.found(abandoned, w.abandoned(t.volume()))
}

func (t *trial) checkWorld() {
	if t.scenario.kept != nil {
		t.found(lostData, t.scenario.kept(t.lab))
	}
	if t.scenario.live != nil {
		t.found(brokenLock, t.scenario.live(t.lab))
	}
}

// found notes the first error of each kind.
func (t *trial) found(h harm, err error) {
	if err != nil && t.harms[h] == nil {
		t.harms[h] = err
	}
}

func (t *trial) logf(format string, args ...any) {
	if t.job.Verbose && t.number > 0 {
		fmt.Fprintln(os.Stderr, t.shorten(fmt.Sprintf(format, args...)))
	}
}

func (t *trial) shorten(text string) string {
	return strings.NewReplacer(t.volume()+"/", "", "\n", "; ").Replace(text)
}

// crash takes the scenario's earlier step, and kills it just before the first
// operation on a path with that ending. It leaves a dead run's traces.
func (l *lab) crash(name, ending string) {
	w := l.startWorker(fileops.TreeChanges)
	defer w.close()
	out, returned := w.call(earlierStep, func(op fileops.Op) unix.Errno {
		if op.Name == name && strings.HasSuffix(op.Path, ending) {
			killWorkers()
		}
		return 0
	})
	if returned {
		panic(errors.Join(fmt.Errorf("no %s of %s came", name, ending), errors.New(out.Err)))
	}
}
