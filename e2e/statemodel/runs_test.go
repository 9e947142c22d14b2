package statemodel

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/memstore"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// hide starts a command that sees no process but its own.
var hide = []string{"unshare", "--pid", "--fork", "--kill-child", "--mount-proc"}

// A run is a command and all that it starts.
type run struct {
	job
	place  place
	cmd    *exec.Cmd
	marker string // in the environment of its processes
	log    string // a file, which outlasts a killed leader as a pipe's reader might not
	exited chan struct{}
	client *memstore.Client // nil without a store

	// While it is paused:
	resume func()
	lock   string // the ID that it holds
	queued *stall // or its first request for the lock

	isFrozen, isCutOff bool
	hasLostLock        bool // by its own promise
	mayBeDismissed     bool // a person has given something up meanwhile

	// Once it is complete:
	code   int
	output string
}

func (w *world) start(j job, short bool, line []string) *run {
	return w.startIn(w.dir(j), w.variables(j), j, short, line)
}

func (w *world) startIn(dir string, variables []string, j job, short bool, line []string) *run {
	w.runs++
	r := &run{job: j, place: w.place(j), exited: make(chan struct{})}
	r.marker, r.log = fmt.Sprint(runVariable, "=", w.name, w.runs), w.path(fmt.Sprint("log", w.runs))
	fmt.Fprintf(&w.transcript, "%s$ %s\n", dir, strings.Join(slices.Concat(variables, line), " "))
	if short && w.story.Has(apart) && w.canHide {
		line = slices.Concat(hide, line)
	}
	log, err := os.Create(r.log)
	w.must(err)
	defer log.Close()
	r.cmd = exec.Command(line[0], line[1:]...)
	r.cmd.Dir, r.cmd.Env = dir, slices.Concat(w.shell(), variables, []string{r.marker})
	if w.store != nil && j.runner != plain {
		r.client, r.cmd.Env = w.store.admit(r), append(r.cmd.Env, w.storeVariables()...)
	}
	r.cmd.Stdout, r.cmd.Stderr = log, log
	r.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // away from the terminal of whoever runs the test
	w.must(r.cmd.Start())
	go func() {
		defer close(r.exited)
		_ = r.cmd.Wait() // the exit code says it all
	}()
	return r
}

// await reports whether the event came before the run's leader exited. A run that does neither is a dead end.
func (w *world) await(r *run, event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	case <-r.exited:
	case <-time.After(testkit.Patience):
		w.violate(&violation{deadEnd, r.cmd.String() + " hangs"})
		testkit.KillMarked(r.marker)
		<-r.exited
	}
	return false
}

// collect waits for all of a run's processes.
func (w *world) collect(r *run) {
	w.await(r, nil)
	if !testkit.AwaitEnd(testkit.Marked(r.marker)) {
		w.violate(&violation{deadEnd, r.cmd.String() + " leaves a process"})
		testkit.KillMarked(r.marker)
	}
	output, err := os.ReadFile(r.log)
	w.must(err)
	r.code, r.output = r.cmd.ProcessState.ExitCode(), string(output)
	for line := range strings.Lines(r.output) {
		// The tool's plans and advice would bury the rest.
		isTool := strings.HasSuffix(r.cmd.String(), "-no-color")
		if !isTool || worthShowing.MatchString(line) || remedyLine.MatchString(line) {
			w.transcript.WriteString("    " + line)
		}
	}
	fmt.Fprintf(&w.transcript, "    exit %d\n", r.code)
}

// complete is collect, and then a check of the invariants.
func (w *world) complete(r *run) *run {
	w.collect(r)
	before := w.seen[r.place].lock
	w.check(false)
	if r.has(auto) && before != r.lock && before != "" && w.seen[r.place].lock == "" {
		w.note("dead locks released by auto")
	}
	return r
}

func (w *world) plan(j job) { w.tryPlan(j) }

// tryPlan returns the plan, or the init that failed before it.
func (w *world) tryPlan(j job) *run {
	if failed := w.prepare(j); failed != nil {
		return failed
	}
	return w.runThrough(j, "plan")
}

// runThrough runs a plan or an apply to its end.
func (w *world) runThrough(j job, args ...string) *run {
	r := w.complete(w.start(j, true, w.toolLine(j, args...)))
	if r.code != 0 || r.wasWarned() {
		return r
	}
	if w.mustBeBlocked(r) {
		w.violate(&violation{forgotten, r.place.String()})
	}
	if r.client != nil && r.isApply() {
		w.checkCreations(r)
	}
	return r
}

// mustBeBlocked reports whether the runner can know that it has an unsaved state for the run's place.
func (w *world) mustBeBlocked(r *run) bool {
	failed := w.unsettled[r.debtOf()]
	if failed == nil || w.isOld(r.job) {
		return false
	}
	// The earlier release records only a hash of the address, which no other spelling matches.
	return !w.isOld(failed.job) || failed.has(localhost) == r.has(localhost)
}

func (w *world) apply(j job) {
	if !j.has(unsaved) {
		if w.want(j); w.prepare(j) == nil {
			w.runThrough(j, "apply", "-auto-approve")
		}
		return
	}
	// Refused from the start, the backend would also refuse the empty state of a new workspace.
	if r := w.holdApply(j); r != nil {
		w.end(r, j, r.resume)
	}
}

func (w *world) want(j job) {
	p := w.place(j)
	w.wanted[p] = append(w.wanted[p], fmt.Sprint(p, "/", len(w.wanted[p])+1))
}

func (w *world) hold(j job) {
	if j.has(applying) {
		w.holdApply(j)
		return
	}
	if w.prepare(j) != nil {
		return
	}
	s := newStall()
	w.gateway.nextPause.Store(s)
	w.configure(j, fmt.Sprintf(`data "terraform_remote_state" "pause" {
  backend = "http"
  config  = { address = %q }
}`, w.gateway.URL+pausePath))
	w.pause(w.start(j, false, w.toolLine(j, "plan")), s.arrived, func() { close(s.open) })
}

// holdApply pauses an apply that has created its resources and not yet saved them.
func (w *world) holdApply(j job) *run {
	if w.want(j); w.prepare(j) != nil {
		return nil
	}
	dir, err := os.MkdirTemp(w.rig.Dir, "gate")
	w.must(err)
	gate, err := testkit.NewGate(dir)
	w.must(err)
	arrived := make(chan struct{})
	go func() {
		if gate.Await(w.t.Context()) == nil {
			close(arrived)
		}
	}()
	w.configure(j, tfrig.Provisioned("pause", gate.Script(),
		fmt.Sprint("triggers_replace = ", w.runs), "depends_on = [terraform_data.kept]"))
	return w.pause(w.start(j, false, w.toolLine(j, "apply", "-auto-approve")), arrived, gate.Close)
}

func (w *world) queue(j job) {
	if w.prepare(j) != nil {
		return
	}
	timeout := "-lock-timeout=10m"
	if j.has(brief) {
		timeout = "-lock-timeout=2s"
	}
	s := newStall()
	w.gateway.nextLock.Store(s)
	r := w.start(j, false, w.toolLine(j, "plan", timeout))
	r.queued = s
	w.pause(r, s.arrived, func() { close(s.open) })
}

// pause returns the run once it has arrived, or nil if it was refused on the way.
func (w *world) pause(r *run, arrived <-chan struct{}, resume func()) *run {
	r.resume = sync.OnceFunc(resume)
	isPaused := w.await(r, arrived)
	w.gateway.nextLock.Store(nil)
	w.configure(r.job, "") // the run has read it, and a pasted command must not pause
	if !isPaused {
		r.resume()
		w.complete(r)
		return nil
	}
	if w.check(false); r.queued == nil {
		r.lock = w.seen[r.place].lock
		require.NotEmpty(w.t, r.lock, "a paused run has no lock: %s\n%s", w.story, &w.transcript)
		w.gateway.skews.Store(r.lock, r.skew())
		w.awaitRecord(r)
	}
	w.paused = append(w.paused, r)
	return r
}

func (w *world) finish(j job) {
	if r := w.oldest(j); r != nil {
		w.letFinish(r, j)
	}
}

func (w *world) letFinish(r *run, j job) {
	if r.queued != nil && !r.has(brief) && w.seen[r.place].lock != "" { // it would wait for minutes
		w.interrupt(r, j)
	} else {
		w.end(r, j, r.resume)
	}
}

func (w *world) cancel(j job) {
	if r := w.oldest(j); r != nil {
		w.interrupt(r, j)
	}
}

func (w *world) interrupt(r *run, j job) {
	w.end(r, j, func() {
		w.meetLock(r)
		_ = r.cmd.Process.Signal(syscall.SIGINT) // it may have just ended
		r.resume()
	})
}

func (w *world) kill(j job) {
	r := w.oldest(j)
	if r == nil {
		return
	}
	w.note("kills")
	r.isFrozen = r.isFrozen && j.has(leader) // SIGKILL needs no thaw
	w.end(r, j, func() {
		if w.meetLock(r); j.has(leader) {
			_ = r.cmd.Process.Kill() // it may have just ended
		} else {
			testkit.KillMarked(r.marker)
		}
		<-r.exited
		r.resume()
	})
}

// meetLock lets a queued run learn that the state is locked, if it is.
func (w *world) meetLock(r *run) {
	if r.queued != nil && w.seen[r.place].lock != "" {
		r.resume()
		w.await(r, r.queued.answered)
		w.note("waits cut short")
	}
}

func (w *world) oldest(j job) *run {
	if i := slices.IndexFunc(w.paused, func(r *run) bool { return r.runner == j.runner }); i >= 0 {
		return w.paused[i]
	}
	return nil
}

// end takes a paused run to its end by means of how.
func (w *world) end(r *run, j job, how func()) {
	w.gateway.refusesSaves.Store(j.has(unsaved))
	defer w.gateway.refusesSaves.Store(false)
	w.paused = slices.DeleteFunc(w.paused, func(other *run) bool { return other == r })
	w.thaw(r)
	how()
	w.noteCreations(w.complete(r))
	if r.client != nil { // its machine goes
		w.must(os.RemoveAll(filepath.Join(r.cmd.Dir, "errored.tfstate")))
	}
	if strings.Contains(r.output, "errored.tfstate") {
		w.note("failed saves")
		// With its leader killed, nobody keeps the file from a new checkout or from the next failed save.
		reachesStore := !r.has(down) && !r.isCutOff
		if r.runner != plain && !j.has(leader) && reachesStore {
			w.unsettled[r.debtOf()] = r
		}
	}
}

func (w *world) endAll() {
	for _, r := range w.paused {
		testkit.KillMarked(r.marker)
		<-r.exited
		r.resume()
	}
}

func (w *world) checkout(j job) {
	dir := w.dir(j)
	if slices.ContainsFunc(w.paused, func(r *run) bool { return r.cmd.Dir == dir }) {
		return
	}
	w.must(os.RemoveAll(dir))
	maps.DeleteFunc(w.initialised, func(data, _ string) bool { return filepath.Dir(data) == dir })
	if j.has(moved) {
		w.moves[checkoutOf(j)]++
	}
	w.configure(j, "")
}
