package shared

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/pace"
)

const (
	// shortPatience is how long a store that hangs can hold up a command. A first request also finds credentials.
	shortPatience = 5 * time.Second
	// longPatience is for a leftover, which can be large, and may be lost with this machine.
	longPatience = 30 * time.Second
	// parallelRequests keeps many reads from being one after the other.
	parallelRequests = 16
)

var errNoAnswer = errors.New("it has not answered")

// A Store is a statelock.Store.
type Store interface {
	Put(ctx context.Context, name string, data []byte) error
	Get(ctx context.Context, name string) ([]byte, error)
	List(ctx context.Context, prefix string) ([]string, error)
	Delete(ctx context.Context, name string) error
}

// A Session is what one call knows of the store. It is safe for concurrent use.
type Session struct {
	store   Store
	journal *journal.Journal

	mu      sync.Mutex
	listed  []name                 // by the last look
	first   map[string]firstSeeing // by the run's ID
	claimed string                 // the name of the last claim that was won
}

// Open makes no request.
func Open(store Store, local *journal.Journal) *Session {
	return &Session{store: store, journal: local, first: map[string]firstSeeing{}}
}

// within returns in time even if the store does not heed its context.
func within[T []byte | []string | struct{}](
	ctx context.Context, patience time.Duration, request func(context.Context) (T, error),
) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("%w in %v", errNoAnswer, patience))
	defer cancel()
	return pace.Call(ctx, func() (T, error) { return request(ctx) })
}

func (s *Session) put(ctx context.Context, patience time.Duration, name string, data []byte) error {
	_, err := within(ctx, patience, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.store.Put(ctx, name, data)
	})
	return err
}

// get reports a missing object as not found, and any other failure as an error.
func (s *Session) get(ctx context.Context, patience time.Duration, name string) (data []byte, found bool, err error) {
	data, err = within(ctx, patience, func(ctx context.Context) ([]byte, error) { return s.store.Get(ctx, name) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil, false, nil
	}
	return data, err == nil, err
}

func (s *Session) delete(ctx context.Context, name string) error {
	_, err := within(ctx, shortPatience, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.store.Delete(ctx, name)
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *Session) list(ctx context.Context, patience time.Duration, prefix string) ([]string, error) {
	return within(ctx, patience, func(ctx context.Context) ([]string, error) { return s.store.List(ctx, prefix) })
}

// Look lists what is unfinished. The other methods go by that listing.
func (s *Session) Look(ctx context.Context) error {
	texts, err := s.list(ctx, shortPatience, openPrefix)
	if err != nil {
		return err
	}
	var listed []name
	for _, text := range slices.Sorted(slices.Values(texts)) {
		if n, ok := parseName(text); ok {
			listed = append(listed, n)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listed = listed
	return nil
}

// named returns those of the last listing that match, sorted.
func (s *Session) named(match func(name) bool) []name {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.listed), func(n name) bool { return !match(n) })
}

// inParallel calls do with each number below count.
func inParallel(count int, do func(i int) error) error {
	failures, slots := make([]error, count), make(chan struct{}, parallelRequests)
	var all sync.WaitGroup
	for i := range count {
		slots <- struct{}{}
		all.Go(func() {
			failures[i] = do(i)
			<-slots
		})
	}
	all.Wait()
	return cmp.Or(failures...)
}

// An object is a line of JSON, and then a body as it is.
func encode[T runRecord | journal.Parcel | journal.Entry | claim](header T, body []byte) []byte {
	line, _ := json.Marshal(header) // they have plain fields
	return slices.Concat(line, []byte("\n"), body)
}

// decode fails for a damaged object. A store writes each whole, so that is no torn write, and may hide anything.
func decode[T runRecord | journal.Parcel | journal.Entry](name string, data []byte) (header T, body []byte, err error) {
	line, body, _ := bytes.Cut(data, []byte("\n"))
	header, found, err := disk.Decode[T](name, line, journal.Version)
	if err == nil && !found {
		err = fmt.Errorf("%s is damaged: delete it from the store", name)
	}
	return header, body, err
}
