package gitguard

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

// A victim is a process tree that the test started and may kill. Its members
// are known by a variable that they inherit.
type victim struct {
	cmd    *exec.Cmd
	marker string
	done   chan struct{}
	err    error
}

func (r *rig) start(cmd *exec.Cmd) *victim {
	r.t.Helper()
	v := &victim{cmd: cmd, marker: "VICTIM=" + r.t.TempDir(), done: make(chan struct{})}
	cmd.Env = append(cmd.Env, v.marker)
	require.NoError(r.t, cmd.Start())
	go func() {
		v.err = cmd.Wait()
		close(v.done)
	}()
	r.t.Cleanup(v.killAll)
	return v
}

func (r *rig) runner(j job) *exec.Cmd {
	j.Git = r.git
	if j.Dir == "" {
		j.Dir = r.dir
	}
	encoded, err := json.Marshal(j)
	require.NoError(r.t, err)
	cmd := testkit.Helper("runner", string(encoded))
	cmd.Env = append(slices.Clone(r.env), "GIT_CEILING_DIRECTORIES="+r.root)
	return cmd
}

func (v *victim) members() []proctable.Process { return testkit.Marked(v.marker) }

func signal(p proctable.Process, sig syscall.Signal) bool {
	process, err := os.FindProcess(p.PID)
	if err != nil {
		return false
	}
	defer func() { _ = process.Release() }()
	_, same := p.Reread()
	return same && process.Signal(sig) == nil
}

// killAll ends the tree as the end of a pod does: nothing gets to react.
func (v *victim) killAll() {
	testkit.KillMarked(v.marker)
	_ = v.cmd.Process.Kill() // in case its environment cannot be read yet
	<-v.done
}

func (v *victim) awaitAll() {
	<-v.done
	for members := v.members(); len(members) > 0; members = v.members() {
		testkit.AwaitEnd(members)
	}
}

// gateSmudge holds a checkout still at the file named gated.
func (r *rig) gateSmudge(gate *testkit.Gate) []string {
	r.write(r.root+"/attributes", "gated filter=gate\n")
	return configEnv("core.attributesFile", r.root+"/attributes", "filter.gate.smudge", gate.Script()+"; cat")
}

// gateRef holds a transaction on the ref still while it has its locks.
func (r *rig) gateRef(ref string) func(*testkit.Gate) []string { return r.gateRefIn("*", ref) }

// gateRefIn holds it only in a work tree whose name matches.
func (r *rig) gateRefIn(pattern, ref string) func(*testkit.Gate) []string {
	return func(gate *testkit.Gate) []string {
		hooks := r.t.TempDir()
		r.script(hooks+"/reference-transaction", `case $PWD in */`+pattern+`) ;; *) exit ;; esac; if grep -q ' `+ref+`$' && [ "$1" = prepared ]; then `+gate.Script()+`; fi`)
		return configEnv("core.hooksPath", hooks)
	}
}

// gatePack holds a fetch still, in the remote that is about to send its pack.
func (r *rig) gatePack(gate *testkit.Gate) []string {
	r.configure("[uploadpack]\npackObjectsHook=" + r.script(r.root+"/hook", `[ -z "$GATED" ] || `+gate.Script()+`; exec "$@"`) + "\n")
	return []string{"GATED=1"}
}

func configEnv(pairs ...string) []string {
	env := []string{"GIT_CONFIG_COUNT=" + strconv.Itoa(len(pairs)/2)}
	for i := range len(pairs) / 2 {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, pairs[2*i]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, pairs[2*i+1]))
	}
	return env
}

// hold starts cmd and returns once it stands at the gate that arm sets up.
func (r *rig) hold(cmd *exec.Cmd, arm func(*testkit.Gate) []string) (*victim, *testkit.Gate) {
	r.t.Helper()
	gate := testkit.TempGate(r.t)
	cmd.Env = append(cmd.Env, arm(gate)...)
	stderr, err := os.CreateTemp(r.t.TempDir(), "")
	require.NoError(r.t, err)
	defer stderr.Close()
	cmd.Stderr = stderr
	v := r.start(cmd)
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	go func() {
		select {
		case <-v.done:
			cancel()
		case <-ctx.Done():
		}
	}()
	if err := gate.Await(ctx); err != nil {
		r.t.Fatal(err, r.read(stderr.Name()))
	}
	return v, gate
}

// killDuringCheckout leaves what a runner leaves that dies with its git.
func (r *rig) killDuringCheckout(src Source) {
	r.t.Helper()
	v, _ := r.hold(r.runner(job{Sync: &src}), r.gateSmudge)
	v.killAll()
}
