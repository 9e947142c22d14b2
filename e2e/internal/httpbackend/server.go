// Package httpbackend is a server for Terraform's http state backend, on
// loopback, with any number of states, injectable faults and a history.
package httpbackend

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"testing"
	"time"
)

// LockInfo describes a lock as its holder did.
type LockInfo struct {
	ID, Operation, Info, Who, Version, Path string
	Created                                 time.Time
}

// An Event is one change of a state's lock.
type Event struct {
	State string
	Op    Op       // Lock, Unlock or ForceUnlock
	Lock  LockInfo // the lock that was taken or released
	Time  time.Time
}

// A Server keeps states in memory. A state exists once it is named. Its
// methods are safe for concurrent use.
type Server struct {
	base   string
	server *http.Server
	served chan struct{}

	mu      sync.Mutex
	states  map[string][]byte
	locks   map[string]LockInfo
	faults  []*injected
	history []Event
	changed chan struct{} // closed and replaced at each event
}

// Start serves on a free port of 127.0.0.1 until Close.
func Start() (*Server, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{
		base:    "http://" + listener.Addr().String() + "/",
		served:  make(chan struct{}),
		states:  map[string][]byte{},
		locks:   map[string]LockInfo{},
		changed: make(chan struct{}),
	}
	s.server = &http.Server{Handler: http.HandlerFunc(s.handle), ReadHeaderTimeout: time.Minute}
	go func() {
		defer close(s.served)
		_ = s.server.Serve(listener) // always an error; Close is the only cause
	}()
	return s, nil
}

// ForTest is [Start] for a test, whose end closes the server.
func ForTest(t testing.TB) *Server {
	t.Helper()
	s, err := Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	return s
}

// Close stops the server and drops its connections.
func (s *Server) Close() {
	_ = s.server.Close()
	<-s.served
}

// URL returns the address of a state, which is also that of its lock.
func (s *Server) URL(state string) string { return s.base + url.PathEscape(state) }

// HCL returns a whole terraform block that selects a state. The tool does not
// retry, so a fault shows at once.
func (s *Server) HCL(state string) string { return s.RetryingHCL(state, 0) }

// RetryingHCL is [Server.HCL] for a tool that repeats a failed request.
func (s *Server) RetryingHCL(state string, retries int) string {
	return fmt.Sprintf(`terraform {
  backend "http" {
    address        = %[1]q
    lock_address   = %[1]q
    unlock_address = %[1]q
    retry_max      = %[2]d
    retry_wait_min = 0
  }
}
`, s.URL(state), retries)
}

// State returns what was last saved, or nil.
func (s *Server) State(state string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.states[state])
}

// Forget deletes what was saved.
func (s *Server) Forget(state string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.states, state)
}

// Holder returns the current lock of a state, if it has one.
func (s *Server) Holder(state string) (LockInfo, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	lock, held := s.locks[state]
	return lock, held
}

// SetHolder replaces the lock of a state, as if some other client held it.
func (s *Server) SetHolder(state string, lock LockInfo) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.locks[state] = lock
	s.record(state, Lock, lock)
}

// Free drops the lock of a state, as a person with access to the server can.
func (s *Server) Free(state string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.record(state, Unlock, s.locks[state])
	delete(s.locks, state)
}

// AwaitLock returns the lock of a state as soon as it has one. To catch a run
// that holds the lock only briefly, stall it with a [Fault].
func (s *Server) AwaitLock(ctx context.Context, state string) (LockInfo, error) {
	for {
		s.mu.Lock()
		lock, held := s.locks[state]
		changed := s.changed
		s.mu.Unlock()
		if held {
			return lock, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return LockInfo{}, fmt.Errorf("state %q was not locked: %w", state, ctx.Err())
		}
	}
}

// History returns each lock taken and released on a state, oldest first.
// The empty name stands for all states.
func (s *Server) History(state string) []Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.history), func(event Event) bool {
		return state != "" && event.State != state
	})
}

func (s *Server) record(state string, op Op, lock LockInfo) {
	s.history = append(s.history, Event{State: state, Op: op, Lock: lock, Time: time.Now()})
	close(s.changed)
	s.changed = make(chan struct{})
}
