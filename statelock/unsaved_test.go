//go:build unix

package statelock

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

func (f *fake) blocked() Report {
	f.t.Helper()
	before := f.calls()
	report, err := f.open(Options{Policy: solePolicy}).Run(f.t.Context(), "state", func() *exec.Cmd {
		_ = os.Remove(f.path("errored.tfstate")) // as a runner that cleans its checkout does
		return f.command("plan")()
	})
	require.ErrorIs(f.t, err, ErrUnsavedState)
	require.Equal(f.t, before, f.calls())
	return report
}

func (f *fake) resolve(result error) (paths []string) {
	require.Equal(f.t, result, f.open(Options{}).Resolve(f.t.Context(), "state", func(_ context.Context, path string) error {
		paths = append(paths, path)
		return result
	}))
	return paths
}

func TestUnsavedStateBlocksUntilResolved(t *testing.T) {
	f := newFake(t)
	f.write("body", "rm body; echo precious >errored.tfstate; exit 1")
	report, err := f.run(Options{}, "apply")
	require.ErrorIs(t, err, ErrUnsavedState)
	require.ErrorAs(t, err, new(*exec.ExitError))
	kept, err := os.ReadFile(report.UnsavedState)
	require.NoError(t, err)
	require.Equal(t, "precious\n", string(kept))
	info, err := os.Stat(report.UnsavedState)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())

	_, err = f.open(Options{}).Run(t.Context(), "another state", func() *exec.Cmd { return exec.Command("true") })
	require.NoError(t, err)
	f.resolve(errors.New("the push failed"))
	f.blocked()
	f.write("errored.tfstate", "precious\n")

	require.Equal(t, []string{report.UnsavedState}, f.resolve(nil))
	require.NoFileExists(t, report.UnsavedState)
	require.Empty(t, f.resolve(nil))
	_, err = f.run(Options{}, "plan")
	require.NoError(t, err, "the original, which is still there, blocked the run")

	f.write("errored.tfstate", "from an unguarded run")
	_, err = f.run(Options{}, "plan")
	require.NoError(t, err, "the plain tool runs beside it too")
	require.Len(t, f.calls(), 3)
}

func TestUnsavedStateOfADeadRunnerIsCopiedBeforeNewCmd(t *testing.T) {
	f := newFake(t)
	f.during(func() { f.lock("dead", time.Now()) }, "apply")
	f.write("errored.tfstate", `{"by": "an orphan"}`)
	require.FileExists(t, f.blocked().UnsavedState)
	require.FileExists(t, f.path("lock"))
}

func TestUnsavedStateOfADeadRunnerIsCopiedByOpen(t *testing.T) {
	f := newFake(t)
	f.during(func() {}, "apply")
	f.write("errored.tfstate", `{"by": "an orphan"}`)
	f.open(Options{})
	f.remove("errored.tfstate")
	require.FileExists(t, f.blocked().UnsavedState)
}

func TestUnsavedStateIsKeptWhenTheJournalIsLostMeanwhile(t *testing.T) {
	f := newFake(t)
	f.write("body", "rm -r "+testkit.ShellQuote(f.journal)+"; echo precious >errored.tfstate; exit 1")
	_, err := f.run(Options{}, "apply")
	require.ErrorIs(t, err, ErrUnsavedState)
	f.remove("errored.tfstate")
	require.FileExists(t, f.blocked().UnsavedState)
}

func TestStateThatWasOnlyPrintedBlocksToo(t *testing.T) {
	f := newFake(t)
	f.write("output", sample(t, "terraform-1.15.5-http-persist-failed-no-backup-nocolor"))
	f.write("body", "cat output >&2; exit 1")
	_, err := f.run(Options{}, "apply")
	require.ErrorContains(t, err, "left no errored.tfstate")
	require.Empty(t, f.blocked().UnsavedState)
	require.Equal(t, []string{""}, f.resolve(nil))
}

func TestLinkNamedLikeAnUnsavedStateIsNotFollowed(t *testing.T) {
	f := newFake(t)
	require.NoError(t, os.Symlink("tool", f.path("errored.tfstate")))
	_, err := f.run(Options{}, "plan")
	require.NoError(t, err)
}
