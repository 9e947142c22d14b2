//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADirectoryStoreUnderWritersThatShareDirectories(t *testing.T) {
	root := t.TempDir()
	ctx, store := t.Context(), &sharedStore{server: directoryStore{root}}
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for range 25 {
				assert.NoError(t, tryStore(ctx, store, fmt.Sprint("a/b/", writer)))
				_, err := store.List(ctx, "")
				assert.NoError(t, err)
			}
		})
	}
	writers.Wait()
	left, err := os.ReadDir(root)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestADirectoryStoresNamesAndModes(t *testing.T) {
	for rootMode, fileMode := range map[fs.FileMode]fs.FileMode{0o755: 0o600, fs.ModeSetgid | 0o770: 0o660} {
		root := t.TempDir()
		ctx, store := t.Context(), &sharedStore{server: directoryStore{root}}
		require.NoError(t, os.Chmod(root, rootMode))
		for _, name := range []string{"a/b/c", "a/bc", "a/c", "ab"} {
			require.NoError(t, store.Put(ctx, name, nil))
		}
		for prefix, want := range map[string][]string{
			"": {"a/b/c", "a/bc", "a/c", "ab"}, "a/b": {"a/b/c", "a/bc"}, "a/b/": {"a/b/c"}, "x/y/": nil,
		} {
			names, err := store.List(ctx, prefix)
			require.NoError(t, err)
			require.Equal(t, want, names, prefix)
		}
		for name, mode := range map[string]fs.FileMode{"a/b/c": fileMode, "a/b": fileMode | fileMode&0o440>>2} {
			info, err := os.Stat(filepath.Join(root, name))
			require.NoError(t, err)
			require.Equal(t, mode, info.Mode().Perm(), name)
		}
		require.Error(t, store.Put(ctx, "../outside", nil))
	}
}

func TestAMissingDirectoryIsNoEmptyStore(t *testing.T) {
	root := t.TempDir() + "/unmounted"
	ctx, store := t.Context(), &sharedStore{server: directoryStore{root}}
	_, getErr := store.Get(ctx, "a")
	_, listErr := store.List(ctx, "a/")
	for _, err := range []error{getErr, listErr, store.Put(ctx, "a/b", nil), store.Delete(ctx, "a")} {
		require.Error(t, err)
		require.NotErrorIs(t, err, fs.ErrNotExist)
	}
	require.NoDirExists(t, root)
}

func TestABadStoreIsNotQuoted(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for _, address := range []string{"hush", "ftp://hush", "file://hush/dir", "file:hush", "file:///dir?hush", "s3://b?hush", "s3://%hush"} {
		_, err := openStore(address)
		require.ErrorContains(t, err, storeVariable, address)
		require.NotContains(t, err.Error(), "hush")
	}
}

func scriptedHelper(t *testing.T, script string) *sharedStore {
	program := filepath.Join(t.TempDir(), storeHelperName)
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\n"+script), 0o700))
	return &sharedStore{server: &helperStore{program: program}}
}

func TestAHelperThatHasDiedIsStartedAgain(t *testing.T) {
	store := scriptedHelper(t, `read request; mkdir "$0.died" && exit; echo '{"version":1,"id":1,"data":"aGk="}'`)
	data, err := store.Get(t.Context(), "a")
	require.NoError(t, err)
	require.Equal(t, "hi", string(data))

	require.ErrorIs(t, scriptedHelper(t, "exit 1").Delete(t.Context(), "a"), errHelperEnded)
	require.ErrorIs(t, scriptedHelper(t, `read request; echo '{"version":2,"id":1}'`).Delete(t.Context(), "a"), errHelperProtocol)
}

func TestARequestThatIsGivenUpIsCancelled(t *testing.T) {
	// It passes on each line that it reads, and answers none.
	store := scriptedHelper(t, `head -n 1 >"$0.first"; head -n 1 >"$0.second"`)
	program := store.server.(*helperStore).program
	heard := func(which string) string {
		line, err := os.ReadFile(program + which)
		require.NoError(t, err)
		return string(line)
	}
	require.NoError(t, errors.Join(syscall.Mkfifo(program+".first", 0o600), syscall.Mkfifo(program+".second", 0o600)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	ended := make(chan error)
	go func() { ended <- store.Put(ctx, "a", []byte("hi")) }()
	require.JSONEq(t, `{"version":1,"id":1,"op":"put","name":"a","data":"aGk="}`, heard(".first"))
	cancel()
	require.ErrorIs(t, <-ended, context.Canceled)
	require.JSONEq(t, `{"version":1,"id":1,"op":"cancel"}`, heard(".second"))
}
