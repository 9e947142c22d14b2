//go:build unix

package statelock

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

// fakeScript plays the tool in its working directory. The file "lock" is the
// state lock, and holds the error to print; "body" is what a run then does, and "backend" is the state.
const fakeScript = `#!/bin/sh
[ "$2" = pull ] && { cat backend 2>/dev/null; exit 0; }
printf '[%s]' "$@" >>calls; echo >>calls
if [ "$1" = force-unlock ]; then
	[ -f unlock ] && . ./unlock
	rm lock; exit
fi
[ -f lock ] && { cat lock >&2; exit 1; }
[ -f body ] && . ./body
exit 0
`

// A fake reaches the corners that real tools cannot be steered into. The tests
// with real ones are in the e2e module.
type fake struct {
	t            *testing.T
	dir, journal string
}

var (
	autoPolicy = Policy{ForceUnlock: Auto}
	solePolicy = Policy{ForceUnlock: Auto, SoleUser: true, AfterApply: true}
)

func newFake(t *testing.T) *fake {
	t.Parallel()
	f := &fake{t: t, dir: t.TempDir(), journal: filepath.Join(t.TempDir(), "new", "journal")}
	f.write("tool", fakeScript)
	f.useBackend("kubernetes")
	return f
}

func (f *fake) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fake) write(name, content string) {
	require.NoError(f.t, os.MkdirAll(filepath.Dir(f.path(name)), 0o700))
	require.NoError(f.t, os.WriteFile(f.path(name), []byte(content), 0o700))
}

func (f *fake) remove(name string) { require.NoError(f.t, os.Remove(f.path(name))) }

func (f *fake) useBackend(kind string) {
	f.write(".terraform/terraform.tfstate", fmt.Sprintf(`{"backend":{"type":%q,"config":{"password":"hunter2"}}}`, kind))
}

// lock puts a plan's lock of this user and host in the way.
func (f *fake) lock(id string, created time.Time) Info {
	lock := Info{ID: id, Operation: "OperationTypePlan", Who: (&launch{}).who()[0], Created: created.UTC()}
	f.write("lock", lockError(lock))
	return lock
}

func (f *fake) open(opts Options) *Guard {
	guard, err := Open(f.journal, opts)
	require.NoError(f.t, err)
	return guard
}

func (f *fake) command(args ...string) func() *exec.Cmd {
	return func() *exec.Cmd {
		cmd := exec.Command(f.path("tool"), args...)
		cmd.Dir = f.dir
		return cmd
	}
}

func (f *fake) run(opts Options, args ...string) (Report, error) {
	return f.open(opts).Run(f.t.Context(), "state", f.command(args...))
}

// during calls act while a run asks for the lock, and kills the run once it has got it.
func (f *fake) during(act func(), args ...string) {
	f.killAfter("echo 'x.y: Refreshing state...'", act, args...)
}

func (f *fake) killAfter(script string, act func(), args ...string) {
	gate, last := testkit.TempGate(f.t), testkit.TempGate(f.t)
	f.write("body", gate.Script()+"\n"+script+"\n"+last.Script())
	ctx, cancel := context.WithCancel(f.t.Context())
	defer cancel()
	done := make(chan error, 1)
	guard := f.open(Options{Exec: execx.Options{Signal: syscall.SIGKILL, Target: execx.Tree}})
	go func() {
		_, err := guard.Run(ctx, "state", f.command(args...))
		done <- err
	}()
	require.NoError(f.t, gate.Await(ctx))
	f.remove("body")
	act()
	gate.Open()
	require.NoError(f.t, last.Await(ctx))
	cancel()
	require.ErrorIs(f.t, <-done, context.Canceled)
}

// killedPlan leaves the lock of a dead run.
func (f *fake) killedPlan() (lock Info) {
	f.during(func() { lock = f.lock("dead", time.Now()) }, "plan")
	return lock
}

func (f *fake) refuses(opts Options, phrase string) {
	f.t.Helper()
	report, err := f.run(opts, "plan")
	require.ErrorIs(f.t, err, ErrLocked)
	require.ErrorContains(f.t, err, phrase)
	require.False(f.t, report.Unlocked)
	require.FileExists(f.t, f.path("lock"))
}

func (f *fake) recovers(opts Options) Report {
	f.t.Helper()
	report, err := f.run(opts, "plan")
	require.NoError(f.t, err)
	require.True(f.t, report.Unlocked)
	return report
}

func (f *fake) calls() []string {
	data, _ := os.ReadFile(f.path("calls"))
	return strings.Fields(string(data))
}

func (f *fake) audit() (entries []journal.Entry) {
	data, err := os.ReadFile(filepath.Join(f.journal, "audit.jsonl"))
	require.NoError(f.t, err)
	for line := range strings.Lines(string(data)) {
		var entry journal.Entry
		if json.Unmarshal([]byte(line), &entry) == nil {
			entries = append(entries, entry)
		}
	}
	return entries
}

func (f *fake) hasNoRecords() {
	for _, file := range f.journalFiles("runs.json") {
		records, err := os.ReadFile(file)
		require.NoError(f.t, err)
		require.Empty(f.t, string(records))
	}
}

func (f *fake) journalFiles(pattern string) []string {
	files, err := filepath.Glob(filepath.Join(f.journal, "states", "*", pattern))
	require.NoError(f.t, err)
	return files
}
