package httpbackend

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
)

type request struct {
	op    Op
	state string
	body  []byte
	lock  LockInfo // as the client sent it
}

func (s *Server) handle(w http.ResponseWriter, r *http.Request) {
	req, ok := readRequest(r)
	if !ok {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	fault := s.takeFault(req.state, req.op)
	if fault.Before != nil {
		fault.Before(r.Context())
	}
	if fault.NeedsClient && r.Context().Err() != nil {
		return
	}
	status, reply := fault.Status, []byte(nil)
	if status == 0 {
		status, reply = s.apply(req)
	}
	if fault.After != nil {
		fault.After(r.Context())
	}
	if fault.LoseReply {
		status, reply = http.StatusBadGateway, nil
	}
	w.WriteHeader(status)
	_, _ = w.Write(reply) // the client may have been killed
}

func readRequest(r *http.Request) (request, bool) {
	body, err := io.ReadAll(r.Body)
	req := request{state: strings.TrimPrefix(r.URL.Path, "/"), body: body}
	switch r.Method {
	case http.MethodGet:
		req.op = Read
	case http.MethodPost:
		req.op = Save
	case "LOCK":
		req.op = Lock
	case "UNLOCK":
		req.op = Unlock
	}
	if err == nil && len(body) > 0 && (req.op == Lock || req.op == Unlock) {
		err = json.Unmarshal(body, &req.lock)
	}
	// For force-unlock, terraform sends no body and tofu only the ID.
	if req.op == Unlock && req.lock.Who == "" {
		req.op = ForceUnlock
	}
	return req, err == nil && req.op != ""
}

// apply is as lenient as common servers are: an unlock that names no ID frees
// any holder, and a save needs no lock.
func (s *Server) apply(req request) (status int, reply []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	holder, held := s.locks[req.state]
	switch {
	case req.op == Read && s.states[req.state] == nil:
		return http.StatusNotFound, nil
	case req.op == Read:
		return http.StatusOK, s.states[req.state]
	case req.op == Save:
		s.states[req.state] = req.body
	case held && (req.op == Lock || (req.lock.ID != "" && req.lock.ID != holder.ID)):
		reply, _ = json.Marshal(holder) // it came from JSON
		return http.StatusLocked, reply
	case req.op == Lock:
		s.locks[req.state] = req.lock
		s.record(req.state, Lock, req.lock)
	case held:
		delete(s.locks, req.state)
		s.record(req.state, req.op, holder)
	}
	return http.StatusOK, nil
}
