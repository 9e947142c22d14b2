// Package execxtest stops real terraform and tofu in the middle of an apply.
package execxtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, testkit.Helpers{"runner": runner}) }

// runner runs a tool under a watchdog, with output pipes that only it reads.
func runner(args []string) int {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout = execx.NewCapture(0)
	cmd.Stderr = cmd.Stdout
	opts := execx.TerraformOptions()
	opts.Watchdog = true
	result, _ := execx.Run(context.Background(), cmd, opts)
	return result.ExitCode
}

const state = "prod"

var provider = registry.Package{Name: "slow", Version: "1.0.0"}

// A root has one resource, whose create blocks in the provider.
type root struct {
	rig     *tfrig.Rig
	backend *httpbackend.Server
	gate    *testkit.Gate
	dir     string
}

func newRoot(t *testing.T, rig *tfrig.Rig) *root {
	backend := httpbackend.ForTest(t)
	r := &root{rig: rig, backend: backend, gate: testkit.TempGate(t), dir: t.TempDir()}
	require.NoError(t, tfrig.WriteRoot(r.dir,
		backend.HCL(state), tfrig.Requires(provider), tfrig.Blocking(provider, r.object(), r.gate.Script())))
	_, err := rig.Run(r.dir, "init")
	require.NoError(t, err)
	return r
}

func (r *root) object() string { return filepath.Join(r.dir, "object") }

func (r *root) apply() *exec.Cmd {
	cmd := r.rig.Command(r.dir, "apply", "-auto-approve", "-no-color")
	cmd.Env = append(cmd.Env, "TF_LOG=warn", "TF_LOG_PATH="+r.log())
	return cmd
}

func (r *root) log() string { return filepath.Join(r.dir, "log") }

// awaitInterrupt waits until the tool has taken the signal. Its log tells that
// even when its output goes nowhere.
func (r *root) awaitInterrupt(t *testing.T) {
	require.Eventually(t, func() bool {
		log, _ := os.ReadFile(r.log())
		return strings.Contains(string(log), "Stop called")
	}, testkit.Patience, 10*time.Millisecond)
}

func (r *root) locked() bool {
	_, locked := r.backend.Holder(state)
	return locked
}

func (r *root) recorded() bool { return strings.Contains(string(r.backend.State(state)), r.object()) }

// cancelApply cancels an apply once it is blocked in the provider.
func (r *root) cancelApply(t *testing.T, opts execx.Options) *execx.Process {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cmd := r.apply()
	cmd.Stdout = execx.NewCapture(0)
	p, err := execx.Start(ctx, cmd, opts)
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Kill()
		_, _ = p.Wait()
	})
	require.NoError(t, r.gate.Await(ctx))
	require.FileExists(t, r.object())
	require.True(t, r.locked())
	return p
}

func TestStoppingAnApply(t *testing.T) {
	reg := registry.ForTest(t, provider)
	for _, tool := range testkit.Sample(t, "", testkit.Terraform, testkit.Terraform15, testkit.Tofu) {
		t.Run(tool.String(), func(t *testing.T) {
			t.Parallel()
			rig := tfrig.ForTest(t, tool, reg)
			t.Run("TerraformOptions record the resource", func(t *testing.T) { testGracefulStop(t, newRoot(t, rig)) })
			t.Run("SIGTERM to the group loses it", func(t *testing.T) {
				testkit.SkipInSample(t) // it shows the harm, and not the cure
				testGroupStop(t, newRoot(t, rig))
			})
			t.Run("the watchdog records it", func(t *testing.T) {
				r := newRoot(t, rig)
				testRunnerKilled(t, r, r.apply())
			})
		})
	}
}

func testGracefulStop(t *testing.T, r *root) {
	p := r.cancelApply(t, execx.TerraformOptions())
	r.awaitInterrupt(t)
	r.gate.Open()
	result, err := p.Wait()
	require.ErrorIs(t, err, context.Canceled)
	require.False(t, result.Killed || result.Survivors)
	require.True(t, r.recorded())
	require.False(t, r.locked())
}

func testGroupStop(t *testing.T, r *root) {
	_, err := r.cancelApply(t, execx.Options{Grace: testkit.Patience}).Wait()
	require.ErrorIs(t, err, context.Canceled)
	require.FileExists(t, r.object())
	require.False(t, r.recorded())
}

func testRunnerKilled(t *testing.T, r *root, apply *exec.Cmd) {
	cmd := testkit.Helper("runner", apply.Args...)
	cmd.Dir, cmd.Env = apply.Dir, apply.Env
	require.NoError(t, cmd.Start())
	kill := sync.OnceFunc(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	defer kill()
	require.NoError(t, r.gate.Await(t.Context()))
	kill()

	r.awaitInterrupt(t)
	require.True(t, r.locked())
	r.gate.Open()
	require.Eventually(t, func() bool { return !r.locked() }, testkit.Patience, 10*time.Millisecond)
	require.True(t, r.recorded())
}
