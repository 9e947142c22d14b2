package httpbackend

import (
	"context"
	"slices"
)

// An Op is a kind of request.
type Op string

// The requests of the http backend.
const (
	Read        Op = "read"
	Save        Op = "save"
	Lock        Op = "lock"
	Unlock      Op = "unlock"       // by the holder
	ForceUnlock Op = "force-unlock" // by the force-unlock command
)

// A Fault changes how requests of one kind are served.
type Fault struct {
	Op    Op
	Times int // how many requests it affects; 0: all

	// Status, if set, is the reply, and the request has no effect.
	Status int
	// LoseReply lets the request take effect and then replies 502.
	LoseReply bool
	// NeedsClient drops a request whose client has gone by the end of Before,
	// as happens to an upload that is cut short.
	NeedsClient bool

	// Before and After run around the request's effect, and stall the client
	// while they block. They may call the Server. Their context ends when the
	// client has gone or the server is closed.
	Before, After func(context.Context)
}

type injected struct {
	Fault
	state string
	used  int
}

// Inject applies a fault to a state, or with the empty name to all, until it
// is used up or remove is called. The oldest fault that fits a request wins.
func (s *Server) Inject(state string, fault Fault) (remove func()) {
	entry := &injected{Fault: fault, state: state}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = append(s.faults, entry)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = slices.DeleteFunc(s.faults, func(other *injected) bool { return other == entry })
	}
}

// StallHolder stops the next run that locks a state, once it has done its work and
// asks to unlock. It closes stalled then, and holds the run until it dies or
// resume is called.
func (s *Server) StallHolder(state string) (stalled <-chan struct{}, resume func()) {
	arrived := make(chan struct{})
	resumed, resume := context.WithCancel(context.Background())
	s.Inject(state, Fault{Op: Unlock, Times: 1, NeedsClient: true, Before: func(ctx context.Context) {
		close(arrived)
		select {
		case <-ctx.Done():
		case <-resumed.Done():
		}
	}})
	return arrived, resume
}

func (s *Server) takeFault(state string, op Op) Fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range s.faults {
		fits := entry.Op == op && (entry.state == "" || entry.state == state)
		if fits && (entry.Times == 0 || entry.used < entry.Times) {
			entry.used++
			return entry.Fault
		}
	}
	return Fault{}
}
