package statemodel

// This file is what the option "thrown" adds: the store, its faults, and runs that are frozen or cut off from it.

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/memstore"
	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	silence = 3 * time.Second
	// lateBy is longer than a renewal waits, so a late one arrives after it was given up.
	lateBy = time.Second
	// mostRequests is how many different ones a command makes that releases a lock.
	mostRequests = 12

	runVariable, socketVariable = "STATEMODEL_RUN", "STATEMODEL_STORE"
)

// A flag of these has a number. It hits the command's request of that number, where a repeated one does not count.
const (
	failing = "-fail" // it has no effect
	losing  = "-lose" // it has its effect, and fails
	slowing = "-slow" // it arrives late
)

func faultFlags() (all []string) {
	for n := 1; n <= mostRequests; n++ {
		all = append(all, fmt.Sprint(failing, n), fmt.Sprint(losing, n), fmt.Sprint(slowing, n))
	}
	return all
}

func (j job) hasFault() bool { return j.has(down) || slices.ContainsFunc(faultFlags(), j.has) }

// skew is how far the job's clock is off. No namespace shifts a wall clock, so the times in its records and its
// lock are shifted instead.
func (j job) skew() time.Duration {
	switch {
	case j.has(ahead):
		return time.Hour
	case j.has(behind):
		return -time.Hour
	}
	return 0
}

var timestamp = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`)

// shifted keeps the length of data, which may be a protobuf.
func shifted(data []byte, by time.Duration) []byte {
	const layout = "2006-01-02T15:04:05"
	return timestamp.ReplaceAllFunc(data, func(text []byte) []byte {
		at, _ := time.Parse(layout, string(text)) // it has that form
		return at.Add(by).AppendFormat(nil, layout)
	})
}

// A store serves the protocol of procsafe-store on a socket, with a client for each run.
type store struct {
	memstore.Bucket
	listener net.Listener
	serving  sync.WaitGroup

	mu      sync.Mutex
	clients map[string]*memstore.Client // by the run's marker
	hits    []string
}

func newStore(socket string) (*store, error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, err
	}
	s := &store{listener: listener, clients: map[string]*memstore.Client{}}
	s.serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			s.serving.Go(func() { s.serve(conn) })
		}
	})
	return s, nil
}

// close returns the faults that have met a request. Every run must have ended.
func (s *store) close() []string {
	_ = s.listener.Close()
	s.serving.Wait()
	return s.hits
}

// admit returns the client of a run.
func (s *store) admit(r *run) *memstore.Client {
	var seen []string
	isHit := func(request memstore.Request) (fault string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		key := fmt.Sprint(request.Op, request.Name)
		if slices.Contains(seen, key) {
			return ""
		}
		seen = append(seen, key)
		for _, fault := range []string{failing, losing, slowing} {
			if r.has(fmt.Sprint(fault, len(seen))) {
				folder := strings.SplitN(path.Dir(request.Name), "/", 3)
				s.hits = append(s.hits, fmt.Sprintf("store faults at %s %s", request.Op, path.Join(folder[:min(2, len(folder))]...)))
				return fault
			}
		}
		return ""
	}
	client := s.Client(func(_ context.Context, request memstore.Request, serve func(memstore.Request) error) error {
		if strings.HasPrefix(request.Name, "open/runs/") {
			request.Data = shifted(request.Data, r.skew())
		}
		switch fault := isHit(request); {
		case fault == failing || r.has(down):
			return memstore.ErrRefused
		case fault == losing:
			_ = serve(request) // its reply is lost
			return memstore.ErrRefused
		case fault == slowing:
			time.Sleep(lateBy)
		}
		return serve(request)
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients[r.marker] = client
	return client
}

type storeMessage struct {
	Version int         `json:"version"`
	ID      uint64      `json:"id"`
	Op      memstore.Op `json:"op,omitempty"`
	Name    string      `json:"name,omitempty"`
	Data    []byte      `json:"data,omitempty"`
	Names   []string    `json:"names,omitempty"`
	Missing bool        `json:"missing,omitempty"`
	Error   string      `json:"error,omitempty"`
}

func (s *store) serve(conn net.Conn) {
	defer conn.Close()
	input := bufio.NewReader(conn)
	marker, _ := input.ReadString('\n') // without it, no request follows
	s.mu.Lock()
	client := s.clients[strings.TrimSpace(marker)]
	s.mu.Unlock()
	for requests := json.NewDecoder(input); ; {
		var request storeMessage
		if requests.Decode(&request) != nil {
			return
		}
		if request.Op == "cancel" { // what is on its way arrives all the same
			continue
		}
		s.serving.Go(func() {
			got, err := client.Do(context.Background(), memstore.Request{Op: request.Op, Name: request.Name, Data: request.Data})
			reply := storeMessage{Version: request.Version, ID: request.ID, Data: got.Data, Names: got.Names}
			if reply.Missing = errors.Is(err, fs.ErrNotExist); err != nil && !reply.Missing {
				reply.Error = err.Error()
			}
			_ = json.NewEncoder(conn).Encode(reply) // the run may have been killed
		})
	}
}

// relayToStore plays procsafe-store.
func relayToStore([]string) int {
	conn, err := net.Dial("unix", os.Getenv(socketVariable))
	if err != nil {
		return 1
	}
	fmt.Fprintf(conn, "%s=%s\n", runVariable, os.Getenv(runVariable))
	go func() { _, _ = io.Copy(os.Stdout, conn) }() // it ends with this process
	_, _ = io.Copy(conn, os.Stdin)
	return 0
}

// withRelay returns a copy of procsafe, beside which it finds the relay before any real procsafe-store.
func withRelay(procsafe, dir string) (string, error) {
	program, err := os.ReadFile(procsafe)
	script := "#!/bin/sh\nexec"
	for _, word := range testkit.Helper("store").Args {
		script += " " + testkit.ShellQuote(word)
	}
	copied := filepath.Join(dir, "procsafe")
	return copied, errors.Join(err,
		os.WriteFile(copied, program, 0o755), os.WriteFile(filepath.Join(dir, "procsafe-store"), []byte(script), 0o755))
}

// storeVariables give a run a journal that no other has.
func (w *world) storeVariables() []string {
	return []string{
		"PROCSAFE_DIR=" + w.path(fmt.Sprint("runner-of-job-", w.runs)), "PROCSAFE_SILENCE=" + silence.String(),
		"PROCSAFE_STORE=s3://model?endpoint=http://127.0.0.1:1", socketVariable + "=" + w.path("store"),
	}
}

// awaitRecord lets a paused holder tell the store what it has done. No store can know what it was never told.
func (w *world) awaitRecord(r *run) {
	if r.client == nil || r.has(down) {
		return
	}
	text := `"held"`
	switch {
	case r.isApply():
		text = `terraform_data.pause","action":"create","stage":"started"`
	case r.has(auto):
		text = `"bound":true`
	}
	arrived := make(chan struct{})
	go func() {
		if r.client.AwaitPut(text, r.exited) {
			close(arrived)
		}
	}()
	w.await(r, arrived)
}

func (r *run) isApply() bool { return slices.Contains(r.cmd.Args, "apply") }

// mayLose reports whether a paused run has given up its right to the lock, by the bargain of a bound plan.
func (r *run) mayLose(before sighting) bool {
	if r.client == nil || !r.has(auto) || r.isApply() {
		return false
	}
	isTool := func(p proctable.Process) bool { return p.Comm == "terraform" || p.Comm == "tofu" }
	cannotWrite := before.serial > 0
	return r.isFrozen && cannotWrite || !slices.ContainsFunc(testkit.Marked(r.marker), isTool)
}

func (r *run) signalAll(signal syscall.Signal) {
	for _, p := range testkit.Marked(r.marker) {
		_ = syscall.Kill(p.PID, signal) // it may have just ended
	}
}

func (w *world) freeze(j job) {
	if r := w.oldest(j); r != nil {
		w.note("freezes")
		r.isFrozen = true
		r.signalAll(syscall.SIGSTOP)
	}
}

// thaw comes before any end of a run but a kill. One that has lost its lock must not go on.
func (w *world) thaw(r *run) {
	if r.isFrozen {
		r.signalAll(syscall.SIGCONT)
	}
	if r.isFrozen && r.hasLostLock {
		w.note("plans that woke without their lock, and were killed")
		w.await(r, nil)
	}
	r.isFrozen = false
}

func (w *world) cut(j job) {
	if r := w.oldest(j); r != nil && r.client != nil {
		w.note("runs cut off from the store")
		r.isCutOff = true
		r.client.SetFault(memstore.Refuse)
	}
}

var createdLine = regexp.MustCompile(`(?m)^terraform_data\.kept\S*: Creation complete .*\[id=(\S+)\]`)

// noteCreations remembers what a run has shown as created, and the store must therefore know of.
func (w *world) noteCreations(r *run) {
	if r.client == nil || r.has(down) || r.mayBeDismissed {
		return
	}
	for _, match := range createdLine.FindAllStringSubmatch(r.output, -1) {
		if w.seen[r.place].resources[match[1]] == "" {
			w.note("resources that a state lacked")
			w.unrecorded[match[1]] = r.place
		}
	}
}

// checkCreations is for an apply that has succeeded.
func (w *world) checkCreations(r *run) {
	for id, p := range w.unrecorded {
		if p == r.place && w.seen[p].resources[id] == "" {
			w.violate(&violation{createdTwice, fmt.Sprintf("%s lacks %s", p, id)})
		}
	}
}

// wasWarned reports a run that could not ask the store, and has said so.
func (r *run) wasWarned() bool {
	return r.hasFault() && strings.Contains(r.output, "the store has failed")
}
