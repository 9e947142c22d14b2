package examplestest

import (
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

var rounds = flag.Int("rounds", 1, "how often two runners race on a cold cache")

var tinyProvider = registry.Package{Name: "tiny", Version: "1.0.0", Stub: true}

// A runnerRig is an upstream repository, a registry and a data directory.
type runnerRig struct {
	t        *testing.T
	registry *registry.Registry
	rig      *tfrig.Rig
	origin   *gitrig.Origin
	program  string
	data     string
}

func newRunnerRig(t *testing.T, tool testkit.Tool, files map[string]string, packages ...registry.Package) *runnerRig {
	r := &runnerRig{t: t, registry: registry.ForTest(t, append(packages, tinyProvider)...)}
	r.program = gobuild.ForTest(t, "examples/runner")
	r.rig, r.data = tfrig.ForTest(t, tool, r.registry), filepath.Join(t.TempDir(), "my data")
	var err error
	r.origin, err = gitrig.New(t.TempDir())
	require.NoError(t, err)
	_, err = r.origin.Commit(files)
	require.NoError(t, err)
	return r
}

// start lets args override the repository and the data directory.
func (r *runnerRig) start(args ...string) *console.Program {
	cmd := exec.Command(r.program, append([]string{"-repo", r.origin.URL, "-rev", "main", "-data", r.data}, args...)...)
	cmd.Env = r.origin.Env(r.rig.Env)
	return console.Start(r.t, cmd)
}

func TestRunnerReportsEachRoot(t *testing.T) {
	r := newRunnerRig(t, testkit.Tofu, map[string]string{
		"good/main.tf":   tfrig.Uses(tinyProvider) + `module "m" { source = "../shared" }`,
		"shared/main.tf": "",
		"broken/main.tf": tfrig.Uses(tinyProvider) + `output "o" { value = var.undeclared }`,
	})
	out := r.start("-tool", "tofu", "-parallel", "1").Exits(1)
	require.Regexp(t, `(?s)synced.*broken: downloaded provider.*good: reused provider`, out)
	require.Regexp(t, `(?s)--- broken\n.*undeclared input variable`, out)
	require.Regexp(t, `\nbroken +failed .*plan: exit status 1\ngood +ok .*Plan: 1 to add.*\n$`, out)

	require.NotContains(t, r.start("-tool", "tofu", "good").Exits(0), "broken: ")
	require.Equal(t, 1, r.registry.Downloads())
}

func TestTwoRunnersShareAColdCache(t *testing.T) {
	testkit.SkipInSample(t)
	packages := []registry.Package{{Name: "one", Version: "1.0.0"}, {Name: "two", Version: "2.0.0"}}
	files := map[string]string{}
	for i := range 8 {
		files[fmt.Sprintf("root%d/main.tf", i)] = tfrig.Uses(packages...)
	}
	r := newRunnerRig(t, testkit.Terraform, files, packages...)
	for range *rounds {
		dir := t.TempDir()
		r.registry.ResetDownloads()
		first := r.start("-data", dir+"/first", "-cache", dir+"/cache")
		second := r.start("-data", dir+"/second", "-cache", dir+"/cache")
		require.Equal(t, 16, strings.Count(first.Exits(0)+second.Exits(0), ": planned"))
		require.Equal(t, len(packages), r.registry.Downloads())
	}
}

func TestRunnerKilledDuringCheckoutIsFollowedByOneThatSucceeds(t *testing.T) {
	r := newRunnerRig(t, testkit.Terraform, map[string]string{"main.tf": tfrig.Uses(tinyProvider)})
	gate := testkit.TempGate(t)
	require.NoError(t, r.origin.OnCheckout(gate.Script()))
	killed := r.start()
	require.NoError(t, gate.Await(t.Context()))
	next := r.start()
	require.Contains(t, next.Await("waiting for the data directory"), fmt.Sprint("pid=", killed.Cmd.Process.Pid))
	next.KillTree()
	killed.KillTree()
	gate.Open()

	out, err := r.origin.Git().Command(filepath.Join(r.data, "checkout"), "reset", "--hard").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(out), "index.lock")

	require.Regexp(t, `removed a stale lock .*index\.lock.* reason=`, r.start().Exits(0))
}

func TestRunnerRetriesARegistryOutage(t *testing.T) {
	r := newRunnerRig(t, testkit.Terraform, map[string]string{"main.tf": tfrig.Uses(tinyProvider)})
	var mended atomic.Bool
	r.registry.SetFaults(func(req registry.Request) registry.Fault {
		if req.Step == registry.Download && !mended.Load() {
			return registry.Fault{Status: http.StatusServiceUnavailable}
		}
		return registry.Fault{}
	})
	running := r.start()
	running.Await("retrying")
	mended.Store(true)
	running.Exits(0)
}

// newLockingRig has one root, whose plan waits at the gate with the state locked.
func newLockingRig(t *testing.T) (*runnerRig, *httpbackend.Server, *testkit.Gate) {
	backend, gate := httpbackend.ForTest(t), testkit.TempGate(t)
	config := tfrig.Uses(tinyProvider) + tfrig.Pause(tinyProvider, gate.Script()) + backend.HCL("state")
	return newRunnerRig(t, testkit.Terraform, map[string]string{"main.tf": config}), backend, gate
}

func TestRunnerSignalsAndStateLocks(t *testing.T) {
	r, backend, gate := newLockingRig(t)
	interrupt := func(signals ...os.Signal) {
		running := r.start("-force-unlock", "auto", "-allow-racy")
		require.NoError(t, gate.Await(t.Context()))
		for i, sig := range signals {
			running.Signal(sig)
			running.Await([]string{"stopping gracefully", "killing"}[i])
		}
		if len(signals) == 1 {
			gate.Open()
		}
		running.Exits(1)
	}

	interrupt(os.Interrupt, syscall.SIGTERM)
	lock, held := backend.Holder("state")
	require.True(t, held, "a second signal kills")
	require.Contains(t, r.start().Exits(1), lock.ID, "by default the lock stays")

	interrupt(syscall.SIGTERM)
	history := backend.History("state")
	require.Equal(t, lock.ID, history[len(history)-3].Lock.ID)
	require.Equal(t, httpbackend.ForceUnlock, history[len(history)-3].Op, "auto released the dead run's lock")
	require.Equal(t, httpbackend.Unlock, history[len(history)-1].Op, "one signal let terraform release its own")
}

func TestRunnerReleasesOnlyTheNamedLock(t *testing.T) {
	r, backend, gate := newLockingRig(t)
	gate.Open()
	backend.SetHolder("state", httpbackend.LockInfo{ID: "theirs", Who: "someone@elsewhere", Operation: "OperationTypePlan"})

	r.start("-force-unlock", "yes", "-lock-id", "another", "-allow-racy").Exits(1)
	require.Contains(t, r.start("-force-unlock", "yes", "-lock-id", "theirs", "-allow-racy").Exits(0), "released the state lock")
}

func TestRunnerExplainsInOneLine(t *testing.T) {
	r := newRunnerRig(t, testkit.Terraform, map[string]string{"main.tf": ""})
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o644))
	for want, args := range map[string][]string{
		"cannot run no-such-tool: install it": {"-tool", "no-such-tool"},
		"cannot sync -repo: .*repository":     {"-repo", "file://" + file + "-missing"},
		"cannot sync -repo: .*revision":       {"-rev", "no-such-branch"},
		"cannot use -data.*not a directory":   {"-data", file + "/data"},
		"cannot use.*-cache.*not a directory": {"-cache", file + "/cache"},
	} {
		require.Regexp(t, `^runner: `+want+`.*\n$`, r.start(args...).Exits(1))
	}
	require.Regexp(t, `^runner: .*-no-such-flag.*\n$`, r.start("-no-such-flag").Exits(2))
}

func TestRunnerWaitsForThePlanOfAKilledRunner(t *testing.T) {
	r, _, gate := newLockingRig(t)
	killed := r.start()
	require.NoError(t, gate.Await(t.Context()))
	killed.Signal(syscall.SIGKILL)
	_ = killed.Cmd.Wait()

	next := r.start()
	next.Await("waiting for the data directory")
	gate.Open()
	next.Exits(0)
}
