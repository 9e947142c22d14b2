package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

// A sharedStore is what PROCSAFE_STORE and PROCSAFE_SILENCE say.
type sharedStore struct {
	store   statelock.Store
	silence time.Duration

	// unusable, if set, fails every request. With no Store at all, a Guard would release locks without
	// knowing what other runners have left.
	unusable error

	hasFailed atomic.Bool
}

// theStore is nil if none is set. All Guards of a command share it, and so one helper.
var theStore = sync.OnceValue(func() *sharedStore {
	if setting(storeVariable) == "" {
		return nil
	}
	s := &sharedStore{}
	if s.silence, s.unusable = silence(); s.unusable == nil {
		s.store, s.unusable = openStore(setting(storeVariable))
	}
	return s
})

// openStore makes no request. Its errors never quote the URL, which may hold a secret.
func openStore(address string) (statelock.Store, error) {
	parsed, err := url.Parse(address)
	switch {
	case err != nil || !slices.Contains([]string{"s3", "gs", "azblob", "file"}, parsed.Scheme):
		return nil, errors.New(storeVariable + " is no store's URL: begin it with s3://, gs://, azblob:// or file:///")
	case parsed.Scheme == "file":
		return directoryStoreAt(parsed)
	}
	return findStoreHelper()
}

// openSharedRunner is openRunner with the store. Its Guard's States may watch a running apply for seconds.
func openSharedRunner(opts tfrun.Options) (*tfrun.Runner, error) {
	if s := theStore(); s != nil {
		opts.State.Store, opts.State.Silence = s, s.silence
	}
	return openRunner(opts)
}

// warmStore lets the helper find its credentials while this process does other work.
func warmStore() {
	if s := theStore(); s != nil && s.unusable == nil {
		if helper, is := s.store.(*helperStore); is {
			go func() { _, _ = helper.running() }() // the first request reports a failure
		}
	}
}

// isPortable reports that a printed command is for any machine that has the store, so that it must name no
// path of this one. Once the store has failed, this machine's journal may be the only one that knows.
func isPortable() bool {
	s := theStore()
	return s != nil && s.unusable == nil && !s.hasFailed.Load()
}

func (s *sharedStore) ask(request func() error) error {
	if s.unusable != nil {
		return s.unusable
	}
	err := request()
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, context.Canceled) {
		s.hasFailed.Store(true)
	}
	return err
}

// Put implements [statelock.Store].
func (s *sharedStore) Put(ctx context.Context, name string, data []byte) error {
	return s.ask(func() error { return s.store.Put(ctx, name, data) })
}

// Get implements [statelock.Store].
func (s *sharedStore) Get(ctx context.Context, name string) (data []byte, err error) {
	err = s.ask(func() error {
		data, err = s.store.Get(ctx, name)
		return err
	})
	return data, err
}

// List implements [statelock.Store].
func (s *sharedStore) List(ctx context.Context, prefix string) (names []string, err error) {
	err = s.ask(func() error {
		names, err = s.store.List(ctx, prefix)
		return err
	})
	return names, err
}

// Delete implements [statelock.Store].
func (s *sharedStore) Delete(ctx context.Context, name string) error {
	return s.ask(func() error { return s.store.Delete(ctx, name) })
}

// tryStore makes each kind of request, on an object of this name.
func tryStore(ctx context.Context, store statelock.Store, name string) (err error) {
	// Without the right to list, S3 answers "denied" for what is absent.
	if _, err := store.Get(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return errors.Join(err, errorIf(err == nil, "it has an object that was never put"))
	}
	if err := store.Put(ctx, name, []byte(name)); err != nil {
		return fmt.Errorf("put: %w", err)
	}
	defer func() {
		if failure := store.Delete(ctx, name); err == nil && failure != nil {
			err = fmt.Errorf("delete: %w", failure)
		}
	}()
	names, err := store.List(ctx, name)
	if err != nil {
		return fmt.Errorf("list: %w", err)
	}
	data, err := store.Get(ctx, name)
	if err != nil {
		return fmt.Errorf("get: %w", err)
	}
	return errorIf(!slices.Contains(names, name) || string(data) != name, "it does not show what has just been put")
}

func errorIf(failed bool, text string) error {
	if failed {
		return errors.New(text)
	}
	return nil
}
