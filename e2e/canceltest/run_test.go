package canceltest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	// slowCall is how long a save takes, and how long any call goes on after a
	// cancel. procsafe waits about 250 ms before it interrupts the tool, and a
	// needless interrupt shows only if the tool is still there to receive it.
	slowCall = 500 * time.Millisecond

	// A platform's grace is cut to one of these if the tool shows no sign of the
	// cancel, since more time would change nothing. The long one is for runs in
	// which it must: procsafe can take 5 s over a tool that has just started.
	shortGrace = time.Second
	longGrace  = 10 * time.Second

	state = "prod"
)

// The address comes from the environment, so that one init serves every run.
const backendBlock = `terraform {
  backend "http" { retry_max = 0 }
}`

var provider = registry.Package{Name: "slow", Version: "1.0.0", Stub: true}

// A world is one side of the comparison.
type world bool

const (
	plainTool    world = false
	withProcsafe world = true
)

// A lab has what all runs share.
type lab struct {
	rigs     map[testkit.Tool]*tfrig.Rig
	roots    map[testkit.Tool]string // initialised, to be copied
	standIns map[testkit.Tool]string // the directory in which procsafe has the tool's name
}

func newLab(t *testing.T) *lab {
	reg := registry.ForTest(t, provider)
	l := &lab{rigs: map[testkit.Tool]*tfrig.Rig{}, roots: map[testkit.Tool]string{}, standIns: map[testkit.Tool]string{}}
	for _, tool := range tools {
		rig, root := tfrig.ForTest(t, tool, reg), t.TempDir()
		require.NoError(t, tfrig.WriteRoot(root, backendBlock, tfrig.Requires(provider)))
		init := rig.Command(root, "init")
		init.Env = append(init.Env, backendEnv(httpbackend.ForTest(t))...)
		out, err := init.CombinedOutput()
		require.NoError(t, err, "%s", out)
		l.rigs[tool], l.roots[tool], l.standIns[tool] = rig, root, rig.LinkStandIn(t, gobuild.Procsafe(t))
	}
	return l
}

func backendEnv(backend *httpbackend.Server) []string {
	url := backend.URL(state)
	return []string{"TF_HTTP_ADDRESS=" + url, "TF_HTTP_LOCK_ADDRESS=" + url, "TF_HTTP_UNLOCK_ADDRESS=" + url}
}

// A run is one apply of four resources, in one world: "first" and "second", then
// "slow", whose create waits at a gate, and then "last".
type run struct {
	cell
	*job
	world   world
	backend *httpbackend.Server

	earlier string   // the shell command before the tool, if the moment needs one
	apply   []string // the tool's command
	program string   // the file that apply starts
	real    string   // the tool's own file

	creating *testkit.Gate
	reach    func() // waits for the moment, at which the job is then held
	release  func() // lets it go on, but not through the gate of "slow"
}

// run cancels one apply. Its course does not depend on the machine's speed: the
// job is held at the moment until the cancel has had time to work, and "slow"
// outlasts the platform's grace unless the tool has been interrupted.
func (l *lab) run(t *testing.T, c cell, w world) outcome {
	r := l.prepare(t, c, w)
	c.platform.start(r)
	r.reach()
	if c.moment == beforeExec {
		r.pass(tick) // bash takes a signal differently once it waits for its step
	}
	toolWasKilled := false
	r.onKill = func() { toolWasKilled = toolWasKilled || r.runs(r.real) }
	c.platform.cancel(r.job)
	if c.moment != inFlight {
		r.pass(slowCall)
		r.release()
	}

	grace := shortGrace
	if w == withProcsafe && !excused(c).has(notInterrupted) {
		grace = longGrace
	}
	var harms harms
	noticed := r.await(grace, func() bool {
		return r.interrupted() || r.ended() || r.exists("slow") && !r.runs(r.real)
	})
	if noticed && r.runs(r.real) {
		r.pass(slowCall)
	} else if !noticed && c.platform.expire != nil {
		c.platform.expire(r.job)
	}
	if (!noticed || toolWasKilled) && !r.interrupted() && c.moment != lastSave {
		harms |= notInterrupted
	}
	r.creating.Open()
	var left string
	if !r.await(longGrace, r.ended) {
		harms |= hung
		left = fmt.Sprintf("still there: %+v\n", r.processes())
	}
	output := r.finish() + left
	return outcome{harms: harms | r.inspect(output), output: output}
}

func (l *lab) prepare(t *testing.T, c cell, w world) *run {
	rig := l.rigs[c.tool]
	r := &run{
		cell: c, job: &job{t: t, dir: t.TempDir()}, world: w,
		backend:  httpbackend.ForTest(t),
		apply:    []string{filepath.Base(rig.Tool), "apply", "-auto-approve", "-no-color"},
		program:  rig.Tool,
		real:     rig.Tool,
		creating: testkit.TempGate(t),
	}
	r.env = slices.Concat(rig.Env, backendEnv(r.backend), []string{
		"PROCSAFE_DIR=" + t.TempDir(),
		"TF_LOG=warn", "TF_LOG_PATH=" + r.path("tool.log"),
		"TF_STATE_PERSIST_INTERVAL=3600", // or a slow run would save on its way
	})
	if w == withProcsafe && !c.platform.library {
		r.program = filepath.Join(l.standIns[c.tool], r.apply[0])
		r.env = append(r.env, tfrig.FirstOnPath(l.standIns[c.tool], rig.Env))
	}

	require.NoError(t, os.CopyFS(r.dir, os.DirFS(l.roots[c.tool])))
	require.NoError(t, tfrig.WriteRoot(r.dir, backendBlock, tfrig.Requires(provider), r.arrange(),
		r.resource("first", ""),
		r.resource("second", ""),
		r.resource("slow", "depends_on = [slow_object.first, slow_object.second]\n"+
			"wait = "+tfrig.Quote(steadily(r.creating))),
		r.resource("last", "depends_on = [slow_object.slow]")))
	return r
}

func (r *run) resource(name, more string) string {
	return fmt.Sprintf("resource \"slow_object\" %q {\npath = %s\n%s\n}\n", name, tfrig.Quote(r.path(name)), more)
}

// steadily waits at the gate whatever signals come, as a call to a cloud does.
func steadily(gate *testkit.Gate) string { return "trap '' INT TERM HUP; " + gate.Script() }

// arrange sets reach and release, and returns any block that the moment needs.
func (r *run) arrange() (block string) {
	atGate := func(gate *testkit.Gate) {
		r.reach, r.release = func() { r.require(gate.Await(r.t.Context()) == nil) }, gate.Open
	}
	arrived := make(chan struct{})
	arrive := sync.OnceFunc(func() { close(arrived) })
	released, release := context.WithCancel(r.t.Context())
	hold := func(context.Context) {
		arrive()
		<-released.Done()
	}
	r.release = release
	r.reach = func() {
		select {
		case <-arrived:
		case <-time.After(testkit.Patience):
			r.require(false)
		}
	}
	save := func(ctx context.Context) {
		if r.moment == lastSave && r.exists("last") {
			hold(ctx)
		}
		time.Sleep(slowCall)
	}
	r.backend.Inject(state, httpbackend.Fault{Op: httpbackend.Save, Before: save, NeedsClient: true})

	switch r.moment {
	case beforeExec:
		gate := testkit.TempGate(r.t)
		atGate(gate)
		r.earlier = "sh -c " + testkit.ShellQuote(steadily(gate))
	case atStart:
		// However late the cancel comes, the tool has got no further than this.
		r.backend.Inject(state, httpbackend.Fault{Op: httpbackend.Lock, Before: hold, NeedsClient: true})
		r.reach = r.reachStart
	case locking:
		r.backend.Inject(state, httpbackend.Fault{Op: httpbackend.Lock, After: hold})
	case planning:
		gate := testkit.TempGate(r.t)
		atGate(gate)
		block = tfrig.Pause(provider, steadily(gate))
	case inFlight:
		atGate(r.creating)
	case lastSave:
		r.creating.Open()
	}
	return block
}

// reachStart waits for the exec, and then for the jitter.
//
// The kernel drops SIGTERM to a PID 1 that has no handler yet, and SIGINT to a
// program that a script has just started with "&". Nothing in the job can learn of
// such a cancel, so the moment begins after that. A host knows of its own cancel.
func (r *run) reachStart() {
	started := func(p proctable.Process) bool {
		if !executes(p, r.program) {
			return false
		}
		p, same := p.Reread() // the handlers that were listed may be those of the shell
		return same && (r.platform.library || p.Catches(syscall.SIGTERM) && !p.Ignores(syscall.SIGINT))
	}
	for giveUp := time.Now().Add(testkit.Patience); !slices.ContainsFunc(r.processes(), started); {
		r.require(time.Now().Before(giveUp))
		time.Sleep(time.Millisecond)
	}
	time.Sleep(r.jitter())
}

// ended is over, but for providers: one whose tool has died may wait for ever.
func (r *run) ended() bool {
	other := func(p proctable.Process) bool { return p.Comm != "provider" }
	return !slices.ContainsFunc(r.processes(), other)
}

func (r *run) require(reached bool) {
	if !reached {
		r.t.Fatalf("the job did not reach its moment:\n%s", r.finish())
	}
}

func (r *run) command() []string { return r.wrapper.command(r.earlier, r.apply) }

func (r *run) path(name string) string { return filepath.Join(r.dir, name) }

func (r *run) exists(name string) bool {
	_, err := os.Stat(r.path(name))
	return err == nil
}

func (r *run) runs(program string) bool {
	return slices.ContainsFunc(r.processes(), func(p proctable.Process) bool { return executes(p, program) })
}

func executes(p proctable.Process, program string) bool {
	running, err := os.Stat(proctable.Path(p.PID, "exe"))
	wanted, _ := os.Stat(program)
	return err == nil && os.SameFile(running, wanted)
}

// interrupted reports whether the tool has begun to stop its plan or its apply.
// Its log tells that even when its output goes nowhere.
func (r *run) interrupted() bool {
	log, _ := os.ReadFile(r.path("tool.log")) // missing if it never started
	return strings.Contains(string(log), "Stop called")
}

// inspect compares the backend with what really exists, once the job is over.
func (r *run) inspect(output string) (found harms) {
	saved := string(r.backend.State(state))
	lost := func(name string) bool { return r.exists(name) && !strings.Contains(saved, r.path(name)+`"`) }
	_, locked := r.backend.Holder(state)
	for harm, done := range map[harms]bool{
		finishedLost:   lost("first") || lost("second") || lost("last"),
		inFlightLost:   lost("slow") && !r.exists("last"),
		lockHeld:       locked,
		twoInterrupts:  strings.Contains(output, "Two interrupts"),
		notInterrupted: r.exists("last") && r.moment != lastSave,
		furtherStep:    r.exists("next"),
		noUpload:       r.wrapper == trapping && !r.exists("uploaded"),
	} {
		if done {
			found |= harm
		}
	}
	return found
}
