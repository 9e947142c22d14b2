package execxtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
)

// Each script gets the tool as $0, and must not reach its next step. One with a
// trap must reach its upload.
var wrappers = map[string]struct{ shell, script string }{
	"and":          {"sh", `"$0" "$@" && touch next`},
	"sequence":     {"sh", `"$0" "$@"; touch next`},
	"tee":          {"bash", `set -o pipefail; "$0" "$@" 2>&1 | tee out; touch next`},
	"forwards":     {"bash", `set -e; trap "kill -INT \$!" INT TERM; "$0" "$@" & wait || wait; touch upload`},
	"swallows":     {"bash", `trap : INT TERM; "$0" "$@" || "$0" "$@"; touch upload`},
	"substitution": {"bash", `out=$("$0" "$@"); sleep 20; touch next`},
	"same name":    {"sh", `printf '#!/bin/sh\n"$@"\ntouch next\n' >terraform; chmod +x terraform; exec ./terraform "$0" "$@"`},
	"versioned":    {"sh", `ln "$0" terraform1.9.8 2>/dev/null || cp "$0" terraform1.9.8; ./terraform1.9.8 "$@"; touch next`},
}

// skipIfSimulated leaves to make test-all what the tests of execx prove too, with a simulated tool.
func skipIfSimulated(t *testing.T, wrapper string, simulated ...string) {
	if slices.Contains(simulated, wrapper) {
		testkit.SkipInSample(t)
	}
}

func wrap(cmd *exec.Cmd, shell, script string) *exec.Cmd {
	wrapped := exec.Command(shell, append([]string{"-c", script}, cmd.Args...)...)
	wrapped.Dir, wrapped.Env = cmd.Dir, cmd.Env
	return wrapped
}

// stop cancels cmd once every root is blocked, and expects each to be saved.
func stop(t *testing.T, cmd *exec.Cmd, roots ...*root) string {
	out := execx.NewCapture(1 << 20)
	cmd.Stdout, cmd.Stderr = out, out
	opts := execx.TerraformOptions()
	opts.Grace = testkit.Patience
	p, err := execx.Start(t.Context(), cmd, opts)
	require.NoError(t, err)
	t.Cleanup(func() { p.Kill(); _, _ = p.Wait() })
	for _, r := range roots {
		require.NoError(t, r.gate.Await(t.Context()), "%s", out)
	}
	p.Stop()
	for _, r := range roots {
		r.awaitInterrupt(t)
	}
	for _, r := range roots {
		r.gate.Open()
	}
	result, err := p.Wait()
	require.ErrorIs(t, err, context.Canceled)
	require.False(t, result.Killed || result.Survivors, "%s", out)
	require.NotContains(t, out.String(), "Two interrupts")
	for _, r := range roots {
		require.True(t, r.recorded(), "%s", out)
		require.False(t, r.locked())
		require.NoFileExists(t, filepath.Join(r.dir, "next"))
	}
	return out.String()
}

func TestOneInterruptUnderAnyWrapper(t *testing.T) {
	reg := registry.ForTest(t, provider)
	for _, tool := range testkit.Sample(t, "", testkit.Terraform, testkit.Tofu) {
		rig := tfrig.ForTest(t, tool, reg)
		for name, w := range wrappers {
			t.Run(tool.String()+"/"+name, func(t *testing.T) {
				skipIfSimulated(t, name, "and", "substitution")
				t.Parallel()
				r := newRoot(t, rig)
				out := stop(t, wrap(r.apply(), w.shell, w.script), r)
				if strings.Contains(w.script, "upload") {
					require.FileExists(t, r.dir+"/upload")
				}
				if name == "tee" {
					require.Contains(t, out, "Creation complete")
					require.Contains(t, readFile(t, r.dir+"/out"), "Creation complete")
				}
			})
		}
	}
}

func readFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestAToolThatAScriptIsAboutToExecNeverApplies(t *testing.T) {
	t.Parallel()
	r := newRoot(t, tfrig.ForTest(t, testkit.Terraform, registry.ForTest(t, provider)))
	before := testkit.TempGate(t)
	p, err := execx.Start(t.Context(), wrap(r.apply(), "bash", before.Script()+`; "$0" "$@"`), execx.TerraformOptions())
	require.NoError(t, err)
	require.NoError(t, before.Await(t.Context()))
	p.Stop()
	result, _ := p.Wait()
	require.False(t, result.Killed || r.locked())
	require.NoFileExists(t, r.object())
}

func TestLeaderAloneNeverReachesAWrappedTool(t *testing.T) {
	testkit.SkipInSample(t) // it shows the harm, and not the cure
	r := newRoot(t, tfrig.ForTest(t, testkit.Terraform, registry.ForTest(t, provider)))
	opts := execx.Options{Signal: os.Interrupt, Target: execx.Leader, Grace: time.Second}
	p, err := execx.Start(t.Context(), wrap(r.apply(), "bash", wrappers["tee"].script), opts)
	require.NoError(t, err)
	require.NoError(t, r.gate.Await(t.Context()))
	p.Stop()
	result, _ := p.Wait()
	require.True(t, result.Killed && r.locked() && !r.recorded())
}

func TestWatchdogUnderAWrapper(t *testing.T) {
	rig := tfrig.ForTest(t, testkit.Terraform, registry.ForTest(t, provider))
	for _, name := range []string{"sequence", "tee", "forwards", "same name"} {
		t.Run(name, func(t *testing.T) {
			skipIfSimulated(t, name, "sequence", "tee")
			t.Parallel()
			r := newRoot(t, rig)
			testRunnerKilled(t, r, wrap(r.apply(), wrappers[name].shell, wrappers[name].script))
			require.Eventually(t, func() bool { return !inUse(r.dir) }, testkit.Patience, 20*time.Millisecond)
			require.NoFileExists(t, filepath.Join(r.dir, "next"))
		})
	}
}

func inUse(dir string) bool {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, _ := os.Readlink(link); cwd == dir {
			return true
		}
	}
	return false
}

func TestTerragruntWithSeveralUnits(t *testing.T) {
	t.Parallel()
	rig := tfrig.ForTest(t, testkit.Tofu, registry.ForTest(t, provider))
	stack := t.TempDir()
	var roots []*root
	for _, name := range []string{"a", "b", "c"} {
		r := newRoot(t, rig)
		roots = append(roots, r)
		unit := filepath.Join(stack, name)
		require.NoError(t, tfrig.WriteRoot(unit, readFile(t, r.dir+"/main.tf")))
		config := strings.ReplaceAll(`terraform {
  extra_arguments "log" {
    commands = ["apply"]
    env_vars = { TF_LOG = "warn", TF_LOG_PATH = LOG_PATH_HERE }
  }
}`, "LOG_PATH_HERE", tfrig.Quote(r.log()))
		require.NoError(t, os.WriteFile(unit+"/terragrunt.hcl", []byte(config), 0o644))
	}
	cmd := rig.Program(stack, testkit.Terragrunt.Path(t),
		"run", "--all", "--non-interactive", "--parallelism", "3", "--tf-path", rig.Tool, "apply")
	cmd.Env = append(cmd.Env, "TG_NO_AUTO_PROVIDER_CACHE_DIR=true")
	stop(t, cmd, roots...)
}

func TestMemoryLimitLetsTheToolSave(t *testing.T) {
	t.Parallel()
	r := newRoot(t, tfrig.ForTest(t, testkit.Terraform, registry.ForTest(t, provider)))
	hungry, holding := testkit.TempGate(t), testkit.TempGate(t)
	opts := execx.TerraformOptions()
	opts.MaxMemory = 400 << 20
	// tail keeps the memory until its input ends. A stop takes these for filters, and lets them finish.
	eat := "head -c 500M /dev/zero | cat - <(" + holding.Script() + ") | tail -c 500M >/dev/null"
	script := "(" + hungry.Script() + "; " + eat + `) & "$0" "$@"`
	p, err := execx.Start(t.Context(), wrap(r.apply(), "bash", script), opts)
	require.NoError(t, err)
	require.NoError(t, r.gate.Await(t.Context()))
	hungry.Open()
	r.awaitInterrupt(t)
	holding.Open()
	r.gate.Open()
	result, err := p.Wait()
	require.ErrorIs(t, err, execx.ErrMemoryLimit)
	require.True(t, result.OutOfMemory && !result.Killed && r.recorded() && !r.locked())
}
