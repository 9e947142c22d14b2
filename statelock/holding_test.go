//go:build unix

package statelock

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

// The holder has our user@host, and cannot be seen.
func TestOnlyARunThatGotTheLockIsEvidence(t *testing.T) {
	const progress = "echo 'x.y: Refreshing state...'"
	for name, c := range map[string]struct{ script, args string }{
		"it waited":            {"echo 'Acquiring state lock. This may take a few moments...'", "plan"},
		"it had not yet asked": {":", "plan"},
		"it takes no lock":     {progress, "plan -lock=false"},
		"it showed a plan":     {"echo 'Plan: 1 to add'", "show tfplan"},
		"a lock's text":        {"echo 'Error: x'; " + progress, "plan"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t)
			f.killAfter(c.script, func() { f.lock("live", time.Now()) }, strings.Fields(c.args)...)
			f.refuses(Options{Policy: autoPolicy}, "nothing proves")
		})
	}
}

func TestARunThatUnlockedAtACancelIsNoEvidence(t *testing.T) {
	f := newFake(t)
	asks, holds := testkit.TempGate(t), testkit.TempGate(t)
	f.write("body", "rm body; "+asks.Script()+"\necho 'x.y: Reading...'; trap 'exit 1' INT; "+holds.Script())
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := f.open(Options{}).Run(ctx, "state", f.command("plan"))
		done <- err
	}()
	require.NoError(t, asks.Await(ctx))
	nextAsked := time.Now()
	asks.Open()
	require.NoError(t, holds.Await(ctx))
	cancel()
	require.ErrorIs(t, <-done, context.Canceled)
	f.lock("of the next in line", nextAsked)
	f.refuses(Options{Policy: autoPolicy}, "nothing proves")
}

func TestAnotherTenantsDeadRunIsNoEvidence(t *testing.T) {
	f := newFake(t)
	use := func(user string) {
		f.write(".terraform/terraform.tfstate", `{"backend":{"type":"http","config":{"address":"http://h/a","username":"`+user+`"}}}`)
	}
	policy := Policy{ForceUnlock: Auto, AllowRacy: true}
	use("dev")
	f.killedPlan()
	use("prod")
	f.refuses(Options{Policy: policy}, "nothing proves")
	use("dev")
	f.recovers(Options{Policy: policy})
}

func TestALiveRunUnderAnotherKeyKeepsItsLock(t *testing.T) {
	f := newFake(t)
	f.write(".terraform/terraform.tfstate", `{"backend":{"type":"http","config":{"address":"http://localhost/a"}}}`)
	other := &fake{t: t, dir: t.TempDir()}
	other.write("tool", fakeScript)
	other.write(".terraform/terraform.tfstate", `{"backend":{"type":"http","config":{"address":"http://127.0.0.1/a"}}}`)
	f.during(func() {
		other.write("lock", lockError(Info{ID: "live", Who: "renamed@container", Created: time.Now()}))
		guard := f.open(Options{Policy: Policy{ForceUnlock: Yes, LockIdentifier: "live", AllowRacy: true}})
		_, err := guard.Run(t.Context(), "another key", other.command("plan"))
		require.ErrorContains(t, err, "the holder is alive")
	}, "plan")
}

func TestALockThatIsGoneIsOnlyNotHeld(t *testing.T) {
	f := newFake(t)
	guard := f.open(Options{Policy: Policy{ForceUnlock: Yes, LockIdentifier: "x"}, AtomicUnlock: true,
		Unlock: func(context.Context, Info) error { return ErrNotHeld }})
	_, err := guard.Unlock(t.Context(), "state", Info{ID: "x"}, Workspace{})
	require.ErrorIs(t, err, ErrNotHeld)
	require.NotErrorIs(t, err, ErrLocked)
	states, _ := guard.States(t.Context())
	require.Nil(t, states[0].Refused)

	f.write("lock", lockError(Info{ID: "x"}))
	_, err = guard.Run(t.Context(), "state", f.command("plan"))
	require.ErrorIs(t, err, ErrLocked, "the tool still sees it")
	require.NotErrorIs(t, err, ErrNotHeld)
}

func TestVariablesStayOffTheCommandLine(t *testing.T) {
	f := newFake(t)
	f.write("tofu", fakeScript)
	f.write("unlock", `echo "$TF_CLI_ARGS_force_unlock" >variables`)
	f.killedPlan()
	_, err := f.open(Options{Policy: autoPolicy}).Run(t.Context(), "state", func() *exec.Cmd {
		cmd := exec.Command(f.path("tofu"), "plan")
		cmd.Dir, cmd.Env = f.dir, append(cmd.Environ(), "TF_CLI_ARGS_plan=-var=password=hunter2 -input=false")
		return cmd
	})
	require.NoError(t, err)
	require.NotContains(t, strings.Join(f.calls(), ""), "hunter2")
	out, err := os.ReadFile(f.path("variables"))
	require.NoError(t, err)
	require.Equal(t, "'-var=password=hunter2'\n", string(out))
}
