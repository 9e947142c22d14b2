//go:build unix

package cachedir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

func withCache(dir string, fn func(*Cache) error) int {
	cache, err := Open(dir, Options{})
	if err == nil {
		err = fn(cache)
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	return 0
}

// playEnsure fetches a program and runs it.
func playEnsure(args []string) int {
	return withCache(args[0], func(cache *Cache) error {
		entry, err := cache.Ensure(context.Background(), "tool/1.0", func(_ context.Context, dir string) error {
			fmt.Println("filled")
			return os.WriteFile(filepath.Join(dir, "tool"), []byte("#!/bin/sh\necho ran\n"), 0o755)
		})
		if err != nil {
			return err
		}
		output, err := exec.Command(filepath.Join(entry.Dir, "tool")).Output()
		fmt.Print(string(output))
		return errors.Join(err, entry.Release())
	})
}

func playDieFilling(args []string) int {
	return withCache(args[0], func(cache *Cache) error {
		_, err := cache.Ensure(context.Background(), "key", func(_ context.Context, dir string) error {
			_ = os.WriteFile(filepath.Join(dir, "half"), make([]byte, 100), 0o644)
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		})
		return err
	})
}

// playSection adds to a counter in two steps.
func playSection(args []string) int {
	return withCache(args[0], func(cache *Cache) (err error) {
		for range 20 {
			err = errors.Join(err, cache.Section(context.Background(), "../any text\x00", func(context.Context) error {
				text, _ := os.ReadFile(args[1])
				count, _ := strconv.Atoi(string(text))
				return os.WriteFile(args[1], []byte(strconv.Itoa(count+1)), 0o644)
			}))
		}
		return err
	})
}

func runTogether(t *testing.T, n int, name string, args ...string) string {
	var (
		output  syncBuffer
		running sync.WaitGroup
	)
	for range n {
		running.Go(func() {
			cmd := testkit.Helper(name, args...)
			cmd.Stdout = &output
			if err := cmd.Run(); err != nil {
				t.Error(err, output.String())
			}
		})
	}
	running.Wait()
	return output.String()
}

func fillWith(size int) func(context.Context, string) error {
	return func(_ context.Context, dir string) error {
		return os.WriteFile(filepath.Join(dir, "file"), make([]byte, size), 0o644)
	}
}

func (c *testCache) ensure(key string, size int) *Entry {
	entry, err := c.Ensure(c.t.Context(), key, fillWith(size))
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = entry.Release() })
	return entry
}

func TestManyProcessesFetchOneProgramAndRunIt(t *testing.T) {
	output := runTogether(t, 12, "ensure", t.TempDir())
	require.Equal(t, 1, strings.Count(output, "filled"))
	require.Equal(t, 12, strings.Count(output, "ran"))
}

// A child that was forked during the write has the file open in the same way.
func TestEnsureWaitsUntilTheProgramIsNotBusy(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux can tell that a file is open for writing")
	}
	var child *exec.Cmd
	entry, err := newCache(t, Options{}).Ensure(t.Context(), "key", func(_ context.Context, dir string) error {
		file, err := os.OpenFile(filepath.Join(dir, "tool"), os.O_CREATE|os.O_WRONLY, 0o755)
		require.NoError(t, err)
		_, err = file.WriteString("#!/bin/sh\n")
		require.NoError(t, err)
		require.ErrorIs(t, exec.Command(file.Name()).Run(), syscall.ETXTBSY, "the harm")
		child = exec.Command("sleep", "0.2")
		child.ExtraFiles = []*os.File{file}
		return errors.Join(child.Start(), file.Close())
	})
	require.NoError(t, err)
	require.NoError(t, exec.Command(filepath.Join(entry.Dir, "tool")).Run())
	require.NoError(t, errors.Join(child.Wait(), entry.Release()))
}

func TestAFillThatDoesNotFinishLeavesNothing(t *testing.T) {
	c := newCache(t, Options{})
	require.Error(t, testkit.Helper("die-filling", c.dir).Run())
	require.Len(t, c.glob("work/*/files/half"), 1)
	require.Equal(t, int64(100), c.prune(PruneOptions{DryRun: true}).FreedBytes)
	require.Len(t, c.glob("work/*"), 1)

	cause := errors.New("no network")
	_, err := c.Ensure(t.Context(), "key", func(ctx context.Context, dir string) error {
		_, err := c.Ensure(ctx, "key", fillWith(1))
		require.ErrorIs(t, err, lockfile.ErrReentrant)
		return errors.Join(cause, fillWith(1)(ctx, dir), os.Chmod(dir, 0o500))
	})
	require.ErrorIs(t, err, cause)
	require.Panics(t, func() { _, _ = c.Ensure(t.Context(), "key", func(context.Context, string) error { panic("bug") }) })
	require.Empty(t, c.glob("work/*"))
	require.Empty(t, c.glob("entries/*"))

	require.NoError(t, c.ensure("key", 7).Release())
	require.Equal(t, PruneReport{Removed: []string{"key"}, FreedBytes: 7}, c.prune(PruneOptions{MaxBytes: 1}))
}

func TestKeysAreAnyTextInNameSpacesOfTheirOwn(t *testing.T) {
	c := newCache(t, Options{})
	dirs := map[string]bool{}
	keys := []string{"", ".", "../../escape", "a/b", "A/B", "nul\x00", strings.Repeat("long", 10_000), "prune"}
	for _, key := range keys {
		require.NoError(t, c.Section(t.Context(), key, func(ctx context.Context) error {
			require.ErrorIs(t, c.Section(ctx, key, nil), lockfile.ErrReentrant)
			entry, err := c.Ensure(ctx, key, fillWith(1))
			require.NoError(t, err)
			require.True(t, strings.HasPrefix(entry.Dir, c.dir))
			dirs[entry.Dir] = true
			return errors.Join(entry.Release(), entry.Release())
		}))
	}
	require.Len(t, dirs, len(keys))
}

func TestSectionExcludesProcesses(t *testing.T) {
	counter := filepath.Join(t.TempDir(), "counter")
	runTogether(t, 4, "section", t.TempDir(), counter)
	require.Equal(t, "80", read(t, counter))
}
