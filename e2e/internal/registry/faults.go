package registry

import "net/http"

// A Step is one of the requests that installing a provider takes.
type Step int

// The steps, in order.
const (
	Versions Step = iota
	Metadata
	Checksums
	Download
)

// A Request is what a fault function decides on.
type Request struct {
	Step          Step
	Name, Version string // no Version at the Versions step
}

// A Fault spoils one response. The zero Fault does nothing. On a download,
// Stall and Drop strike half-way through the body.
type Fault struct {
	Status int             // answer with this status instead
	Stall  <-chan struct{} // pause until this is closed, or the client has gone
	Drop   bool            // close the connection
}

// SetFaults makes decide choose the fault of every later request; nil ends the
// faults. It is called concurrently, and can double as an arrival event.
func (r *Registry) SetFaults(decide func(Request) Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = decide
}

// admit returns no release if it has already answered.
func (r *Registry) admit(w http.ResponseWriter, req *http.Request, step Step) ([]*release, Fault) {
	request := Request{Step: step, Name: req.PathValue("name"), Version: req.PathValue("version")}
	r.mu.Lock()
	decide := r.faults
	r.mu.Unlock()
	var fault Fault
	if decide != nil {
		fault = decide(request)
	}
	if fault.Status != 0 {
		http.Error(w, http.StatusText(fault.Status), fault.Status)
		return nil, fault
	}
	found := r.find(request.Name, request.Version)
	if found == nil {
		http.NotFound(w, req)
	}
	return found, fault
}

func (r *Registry) interrupt(req *http.Request, fault Fault) {
	if fault.Stall != nil {
		select {
		case <-fault.Stall:
		case <-req.Context().Done():
		case <-r.closing:
			fault.Drop = true
		}
	}
	if fault.Drop {
		panic(http.ErrAbortHandler) // net/http's way to drop a connection
	}
}
