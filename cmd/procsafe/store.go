package main

import (
	"cmp"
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

// A storeServer is the directory of a file:// URL, or procsafe-store. It may hang, whatever its context says.
type storeServer interface {
	serve(context.Context, storeRequest) (storeReply, error)
}

// A sharedStore is what PROCSAFE_STORE and PROCSAFE_SILENCE say.
type sharedStore struct {
	server  storeServer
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
		s.server, s.unusable = openStore(setting(storeVariable))
	}
	return s
})

// openStore makes no request. Its errors never quote the URL, which may hold a secret.
func openStore(address string) (storeServer, error) {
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
		if helper, is := s.server.(*helperStore); is {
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

// ask returns when ctx ends, even if a network volume hangs or the helper does not read.
func (s *sharedStore) ask(ctx context.Context, request storeRequest) (storeReply, error) {
	if err := cmp.Or(s.unusable, ctx.Err()); err != nil {
		return storeReply{}, err
	}
	var reply storeReply
	served := make(chan error, 1)
	go func() {
		var err error
		reply, err = s.server.serve(ctx, request)
		served <- err
	}()
	select {
	case err := <-served:
		return reply, s.noteFailure(err)
	case <-ctx.Done():
		return storeReply{}, s.noteFailure(ctx.Err())
	}
}

func (s *sharedStore) noteFailure(err error) error {
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, context.Canceled) {
		s.hasFailed.Store(true)
	}
	return err
}

// Put implements [statelock.Store].
func (s *sharedStore) Put(ctx context.Context, name string, data []byte) error {
	_, err := s.ask(ctx, storeRequest{Operation: putOperation, Name: name, Data: data})
	return err
}

// Get implements [statelock.Store].
func (s *sharedStore) Get(ctx context.Context, name string) ([]byte, error) {
	reply, err := s.ask(ctx, storeRequest{Operation: getOperation, Name: name})
	return reply.Data, err
}

// List implements [statelock.Store].
func (s *sharedStore) List(ctx context.Context, prefix string) ([]string, error) {
	reply, err := s.ask(ctx, storeRequest{Operation: listOperation, Name: prefix})
	return reply.Names, err
}

// Delete implements [statelock.Store].
func (s *sharedStore) Delete(ctx context.Context, name string) error {
	_, err := s.ask(ctx, storeRequest{Operation: deleteOperation, Name: name})
	return err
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
