//go:build unix

package lockfile_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

func TestOneFileIsOneLock(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("real/deep", 0o777))
	require.NoError(t, os.Symlink("real/deep", "dirlink"))
	require.NoError(t, os.Symlink("real/new/lock", "link"))
	require.NoError(t, os.Symlink("../../link", "real/deep/chain"))
	lock := hold(t, "link", exclusive) // dangling, and its directory is missing
	require.NoError(t, os.Link("real/new/lock", "hard"))
	absolute, err := filepath.Abs("real/new/lock")
	require.NoError(t, err)
	for _, path := range []string{absolute, "real/new/lock", "./real//new/lock", "dirlink/chain", "dirlink/../new/lock", "hard"} {
		require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked, path)
	}
	t.Chdir(t.TempDir())
	require.NoError(t, lock.Check(), "the working directory does not matter once it is held")
}

func TestUnusualNames(t *testing.T) {
	for _, name := range []string{"a b\n*'\"ü", "-x", strings.Repeat("n", 255)} {
		path := filepath.Join(t.TempDir(), name)
		hold(t, path, exclusive)
		require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked)
	}
}

func TestSpecialFilesAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, unix.Mkfifo("fifo", 0o600))
	require.NoError(t, os.Symlink("loop", "loop"))
	for path, want := range map[string]string{
		"fifo": "named pipe", os.DevNull: "device", "loop": "symbolic links", "missing/": "is a directory",
	} {
		require.ErrorContains(t, probe(path, exclusive), want)
	}
	entries, err := os.ReadDir(".")
	require.NoError(t, err)
	require.Len(t, entries, 2, "a refusal creates nothing")
}

var replacements = map[string]func(path string) error{
	"unlinked":          os.Remove,
	"directory removed": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	"renamed over": func(path string) error {
		if err := os.WriteFile(path+".new", nil, 0o600); err != nil {
			return err
		}
		return os.Rename(path+".new", path)
	},
}

// awaitBlocked waits until a waiter is in the kernel. Before that, it would
// rightly take a new file at once.
func awaitBlocked(t *testing.T, path string) {
	var file syscall.Stat_t
	require.NoError(t, syscall.Stat(path, &file))
	blocked := regexp.MustCompile(fmt.Sprintf(`-> FLOCK.*:%d `, file.Ino))
	require.Eventually(t, func() bool {
		locks, err := os.ReadFile("/proc/locks")
		return err != nil || blocked.Match(locks)
	}, testkit.Patience, time.Millisecond)
}

func TestReplacedDuringTheWait(t *testing.T) {
	for name, replace := range replacements {
		t.Run(name, func(t *testing.T) {
			path := tempLock(t)
			old := hold(t, path, exclusive)
			first, second := enqueue(t, path, exclusive), enqueue(t, path, lockfile.Options{Inherit: true})
			awaitBlocked(t, path)
			require.NoError(t, replace(path))
			newcomer := hold(t, path, lockfile.Options{OnWait: func(lockfile.Holder) { t.Error("waited for the old file's queue") }})

			require.ErrorIs(t, old.Check(), lockfile.ErrReplaced)
			require.ErrorIs(t, old.Release(), lockfile.ErrReplaced)
			require.NoError(t, old.Release())
			require.NoError(t, newcomer.Release())
			select {
			case <-first.done:
			case <-second.done:
				first, second = second, first
			}
			for _, waiter := range []*pending{first, second} {
				lock := waiter.await(t)
				got, err := flock.New(path).TryRLock()
				require.NoError(t, err)
				require.False(t, got, "the new file is the locked one")
				require.NoError(t, lock.Release())
			}
		})
	}
}

func TestDoReportsAReplacement(t *testing.T) {
	path := tempLock(t)
	require.ErrorIs(t, lockfile.Do(t.Context(), path, exclusive, func(context.Context) error {
		return os.Remove(path)
	}), lockfile.ErrReplaced)
}

func TestRetargetedLinkIsAReplacement(t *testing.T) {
	link := tempLock(t)
	require.NoError(t, os.Symlink("one", link))
	lock := hold(t, link, exclusive)
	require.NoError(t, os.Remove(link))
	require.NoError(t, os.Symlink("two", link))
	require.ErrorIs(t, lock.Check(), lockfile.ErrReplaced)
}

// The waiters of a removed file must not be in the way of an unrelated file
// that is given its inode number, as ext4 does at once.
func TestReusedInodeIsAnotherLock(t *testing.T) {
	path := tempLock(t)
	old := hold(t, path, exclusive)
	for range 3 {
		enqueue(t, path, exclusive)
	}
	require.NoError(t, os.Remove(path))
	hold(t, path, exclusive)
	require.ErrorIs(t, old.Release(), lockfile.ErrReplaced)
	for i := range 200 {
		hold(t, path+strconv.Itoa(i), lockfile.Options{OnWait: func(lockfile.Holder) { t.Fatal("waited for a new lock") }})
		runtime.Gosched()
	}
}
