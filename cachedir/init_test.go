//go:build unix

package cachedir

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

const unavailable = `echo "Error: Failed to query: 503 Service Unavailable for $SECRET" >&2; exit 1`

func TestInitRefusesWhatItCannotRead(t *testing.T) {
	c := newCache(t, Options{})
	for _, args := range [][]string{{"sh", "-c", "terraform init"}, {"sh", "-c", "init"}, {"env", "terraform", "init"}, {"terraform", "plan"}, {"terraform"}} {
		cmd := exec.Command(args[0], args[1:]...)
		output, err := cmd.StdoutPipe()
		require.NoError(t, err)
		report, err := c.Init(t.Context(), func() *exec.Cmd { return cmd })
		require.ErrorContains(t, err, "InitFunc")
		require.Zero(t, report.Attempts)
		require.Nil(t, cmd.Process)
		_, _ = io.ReadAll(output) // must not hang
	}
	_, err := c.InitFunc(t.Context(), Workspace{Args: []string{"terraform", "init"}}, nil)
	require.ErrorContains(t, err, "without the program name")
	_, err = c.InitFunc(t.Context(), Workspace{Dir: filepath.Join(c.dir, "missing")}, nil)
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestAMissingToolIsNamedAndTriedOnce(t *testing.T) {
	report, err := newCache(t, Options{}).Init(t.Context(), func() *exec.Cmd {
		cmd := exec.Command("no-such-terraform", "init")
		cmd.Dir = t.TempDir()
		return cmd
	})
	require.ErrorIs(t, err, exec.ErrNotFound)
	require.ErrorContains(t, err, "no-such-terraform")
	require.Equal(t, 1, report.Attempts)
}

func TestOutputTravelsOnlyInItsField(t *testing.T) {
	c := newCache(t, Options{})
	report, err := c.Init(t.Context(), script(t, unavailable))
	require.EqualError(t, err, "cachedir: init failed after 3 attempts: a server is unavailable: exit status 1")
	require.Equal(t, 3, report.Attempts)
	var failure *Error
	require.ErrorAs(t, err, &failure)
	require.Equal(t, 1, strings.Count(failure.Output, "hunter2"))

	cause := errors.New("exit status 1\n\nError: hunter2: connection reset by peer")
	_, err = c.InitFunc(t.Context(), newRoot(t), func(context.Context, map[string]string) error { return cause })
	require.EqualError(t, err, "cachedir: init failed after 3 attempts: a connection was lost")
	require.ErrorIs(t, err, cause)
	require.NotContains(t, c.log.String(), "hunter2")
	require.Equal(t, 4, strings.Count(c.log.String(), "msg=retrying"))
}

func TestRetryIfOverridesTheRules(t *testing.T) {
	c := newCache(t, Options{Retry: execx.Retry{Attempts: 2, If: func(err error) bool {
		var failure *Error
		return errors.As(err, &failure) && !failure.Transient()
	}}})
	for body, attempts := range map[string]int{unavailable: 1, "exit 1": 2} {
		report, err := c.Init(t.Context(), script(t, body))
		require.Error(t, err)
		require.Equal(t, attempts, report.Attempts)
	}
}

func TestRealOutputsAreClassified(t *testing.T) {
	c := newCache(t, Options{})
	for pattern, attempts := range map[string]int{"*.busy.*": 3, "*.mismatch.*": 2, "*.dangling.*": 2} {
		paths, err := filepath.Glob(filepath.Join("testdata", "output", pattern))
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			text := read(t, path)
			report, _ := c.Init(t.Context(), script(t, "printf %s "+testkit.ShellQuote(text)+"; exit 1"))
			require.Equal(t, attempts, report.Attempts, path)
			report, _ = c.InitFunc(t.Context(), newRoot(t), func(context.Context, map[string]string) error { return errors.New("exit status 1\n" + text) })
			require.Equal(t, attempts, report.Attempts, path)
		}
	}
}

func TestAWarningIsNoCause(t *testing.T) {
	report, err := newCache(t, Options{}).Init(t.Context(), script(t, `printf 'Warning: 503 Service Unavailable\n\nError: Unsupported argument\n' >&2; exit 1`))
	require.Error(t, err)
	require.Equal(t, 1, report.Attempts)
}

func TestAStopIsGracefulUnlessItIsAKill(t *testing.T) {
	gate, kill := testkit.TempGate(t), make(chan struct{})
	c := newCache(t, Options{Exec: execx.Options{Timeout: time.Hour, Kill: kill}})
	stopped := func(ctx context.Context, stop func(), body string) *Error {
		go func() {
			if gate.Await(t.Context()) == nil {
				stop()
			}
		}()
		report, err := c.Init(ctx, script(t, body))
		require.ErrorIs(t, err, context.Canceled)
		require.Equal(t, 1, report.Attempts)
		var failure *Error
		require.ErrorAs(t, err, &failure)
		return failure
	}
	ctx, cancel := context.WithCancel(t.Context())
	graceful := stopped(ctx, cancel, "trap 'echo Error: interrupted, i/o timeout; kill $!; exit 1' INT\n"+gate.Script()+" &\nwait")
	require.Contains(t, graceful.Output, "interrupted")
	require.ErrorContains(t, stopped(t.Context(), func() { close(kill) }, "trap '' INT\n"+gate.Script()), "canceled")
	require.Empty(t, c.glob("work/*"))
}

func TestInitsOfOneWorkspaceTakeTurns(t *testing.T) {
	c, ws := newCache(t, Options{}), newRoot(t)
	nothing := func(context.Context, map[string]string) error { return nil }
	second := make(chan Report)
	_, err := c.InitFunc(t.Context(), ws, func(ctx context.Context, _ map[string]string) error {
		_, err := c.InitFunc(ctx, ws, nothing)
		require.ErrorIs(t, err, lockfile.ErrReentrant)
		go func() {
			report, _ := c.InitFunc(t.Context(), ws, nothing)
			second <- report
		}()
		c.awaitLog("waiting for another init of the workspace")
		return nil
	})
	require.NoError(t, err)
	require.Positive(t, (<-second).Waited)
}

func TestAPanicLeavesNoLockAndNoLink(t *testing.T) {
	c, ws := newCache(t, Options{}), newRoot(t, "a")
	require.Panics(t, func() {
		_, _ = c.InitFunc(t.Context(), ws, func(ctx context.Context, env map[string]string) error {
			panic(install(ctx, ws, env, "a"))
		})
	})
	_, err := os.Lstat(filepath.Dir(executable(ws, "a")))
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, report := c.initRoot("a")
	require.Zero(t, report.Waited)
}

func TestTouchedPackagesAreReadAndDamagedOnesReplaced(t *testing.T) {
	c := newCache(t, Options{})
	first, _ := c.initRoot("a")
	path, stored := executable(first, "a"), c.glob("packages/*/*/*/*/*/*/files/*")[0]
	content, lock := read(t, path), read(t, filepath.Join(first.Dir, workspace.LockName))
	for _, test := range []struct {
		change  func() error
		damaged bool
	}{
		{func() error { return os.Chtimes(path, time.Time{}, time.Unix(1, 0)) }, false},
		{func() error { return os.WriteFile(c.glob("packages/*/*/*/*/*/*/stamp.json")[0], []byte("{"), 0o644) }, false},
		{func() error { return errors.Join(os.Chmod(path, 0o755), os.Truncate(path, 10)) }, true},
		{func() error { return os.Chmod(path, 0o444) }, true},
		{func() error { return os.WriteFile(stored+".extra", nil, 0o644) }, true},
		{func() error { return os.Remove(stored) }, true},
	} {
		require.NoError(t, test.change())
		ws, report := c.initRoot("a")
		require.Equal(t, test.damaged, len(report.Downloaded) == 1)
		require.Equal(t, lock, read(t, filepath.Join(ws.Dir, workspace.LockName)))
		path = executable(ws, "a")
		require.Equal(t, content, read(t, path))
		require.Equal(t, fs.FileMode(0o755), modeOf(t, path))
	}
}

func TestATornLessonIsNoEvidence(t *testing.T) {
	c := newCache(t, Options{})
	c.initRoot("a")
	for _, text := range []string{`[{"tool":"terr`, `[{"tool":"terraform","added":["zh:1"]}]`, "null"} {
		write(t, c.glob("packages/*/*/*/*/*/*/replay-*")[0], text)
		_, report := c.initRoot("a")
		require.Len(t, report.Downloaded, 1)
	}
}

func TestTheLockFileKeepsItsMode(t *testing.T) {
	c := newCache(t, Options{})
	first, _ := c.initRoot("a")
	lock := read(t, filepath.Join(first.Dir, workspace.LockName))
	h1 := lock[strings.Index(lock, `"h1:`):strings.Index(lock, `"zh:`)]
	ws := newRoot(t, "a")
	path := filepath.Join(ws.Dir, workspace.LockName)
	write(t, path, strings.Replace(lock, h1, "", 1))
	require.NoError(t, os.Chmod(path, 0o666))
	_, err := c.InitFunc(t.Context(), ws, func(context.Context, map[string]string) error {
		require.Contains(t, read(t, path), h1)
		return errors.New("failed")
	})
	require.Error(t, err)
	require.Equal(t, strings.Replace(lock, h1, "", 1), read(t, path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o666), info.Mode())
}
