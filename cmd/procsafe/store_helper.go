package main

// The cloud SDKs are many times the size of this program, so they are in another, procsafe-store. It
// takes its URL from the environment, reads a request from each line of its stdin, and writes the replies
// to its stdout as they are ready. Its side of the protocol is in blobstore/cmd/procsafe-store.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

const (
	storeHelperName = "procsafe-store"
	storeProtocol   = 1
)

type storeOperation string

const (
	putOperation    storeOperation = "put"
	getOperation    storeOperation = "get"
	listOperation   storeOperation = "list"
	deleteOperation storeOperation = "delete"
	cancelOperation storeOperation = "cancel" // of the request with the same ID
)

type storeRequest struct {
	Version   int            `json:"version"`
	ID        uint64         `json:"id"`
	Operation storeOperation `json:"op"`
	Name      string         `json:"name,omitempty"` // for a list, the prefix
	Data      []byte         `json:"data,omitempty"`
}

type storeReply struct {
	Version int      `json:"version"`
	ID      uint64   `json:"id"`
	Data    []byte   `json:"data"`
	Names   []string `json:"names"`
	Missing bool     `json:"missing"`
	Error   string   `json:"error"`
}

var (
	errHelperEnded    = errors.New(storeHelperName + " has ended without an answer")
	errHelperProtocol = errors.New(storeHelperName + " speaks another protocol: install the one of this procsafe's release")
)

// A helperStore is a store that procsafe-store serves. It starts that when it is needed.
type helperStore struct {
	program string

	mu      sync.Mutex
	process *helperProcess // the latest, or nil
}

func findStoreHelper() (*helperStore, error) {
	places := candidates(storeHelperName)
	if self, err := os.Executable(); err == nil {
		places = append([]string{filepath.Join(filepath.Dir(self), storeHelperName)}, places...)
	}
	for _, place := range places {
		if program, err := exec.LookPath(place); err == nil {
			return &helperStore{program: program}, nil
		}
	}
	return nil, errors.New(storeVariable + " needs the program " + storeHelperName + ": install it beside procsafe, or on PATH")
}

// Put implements [statelock.Store].
func (h *helperStore) Put(ctx context.Context, name string, data []byte) error {
	_, err := h.ask(ctx, storeRequest{Operation: putOperation, Name: name, Data: data})
	return err
}

// Get implements [statelock.Store].
func (h *helperStore) Get(ctx context.Context, name string) ([]byte, error) {
	reply, err := h.ask(ctx, storeRequest{Operation: getOperation, Name: name})
	return reply.Data, err
}

// List implements [statelock.Store].
func (h *helperStore) List(ctx context.Context, prefix string) ([]string, error) {
	reply, err := h.ask(ctx, storeRequest{Operation: listOperation, Name: prefix})
	return reply.Names, err
}

// Delete implements [statelock.Store].
func (h *helperStore) Delete(ctx context.Context, name string) error {
	_, err := h.ask(ctx, storeRequest{Operation: deleteOperation, Name: name})
	return err
}

// ask repeats a request once if the helper dies under it, as one does that gets a job's cancel before it
// can ignore signals. Every request may be repeated.
func (h *helperStore) ask(ctx context.Context, request storeRequest) (reply storeReply, err error) {
	for range 2 {
		var process *helperProcess
		if process, err = h.running(); err == nil {
			reply, err = process.ask(ctx, request)
		}
		if !errors.Is(err, errHelperEnded) {
			break
		}
	}
	switch {
	case err != nil:
		return storeReply{}, err
	case reply.Missing:
		return storeReply{}, fmt.Errorf("%s: %w", request.Name, fs.ErrNotExist)
	case reply.Error != "":
		return storeReply{}, errors.New(reply.Error)
	}
	return reply, nil
}

func (h *helperStore) running() (_ *helperProcess, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.process == nil || h.process.life.Err() != nil {
		if h.process, err = startStoreHelper(h.program); err != nil {
			// Not wrapped: "no such file" would pass for an absent object.
			return nil, errors.New("starting " + storeHelperName + ": " + err.Error())
		}
	}
	return h.process, nil
}

// A helperProcess is one start of the helper. It ends when its stdin does, and so with this process.
type helperProcess struct {
	life     context.Context // its cause says why no reply can come any more
	requests chan []byte

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan storeReply
}

// startStoreHelper keeps it from the signals for our group, since an unsaved state is uploaded after
// those. It gets no descriptor of the run: one could be a lock, or a pipe that the caller reads to its end.
func startStoreHelper(program string) (*helperProcess, error) {
	cmd := exec.Command(program)
	cmd.Env = append(os.Environ(), storeVariable+"="+setting(storeVariable))
	cmd.ExtraFiles = make([]*os.File, len(inheritedFiles())) // nil closes each
	cmd.SysProcAttr = detached()
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	life, end := context.WithCancelCause(context.Background())
	p := &helperProcess{life: life, requests: make(chan []byte), waiting: map[uint64]chan storeReply{}}
	go p.writeRequests(stdin)
	go func() {
		end(p.readReplies(stdout))
		_ = cmd.Process.Kill() // it has most likely ended
		_ = cmd.Wait()
	}()
	return p, nil
}

// writeRequests is apart from the callers, so that a helper which does not read keeps none past its deadline.
func (p *helperProcess) writeRequests(stdin io.Writer) {
	for {
		select {
		case line := <-p.requests:
			_, _ = stdin.Write(line) // the reader notices the helper's end
		case <-p.life.Done():
			return
		}
	}
}

func (p *helperProcess) readReplies(stdout io.Reader) error {
	for replies := json.NewDecoder(stdout); ; {
		var reply storeReply
		switch err := replies.Decode(&reply); {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return errHelperEnded
		case err != nil || reply.Version != storeProtocol:
			return errHelperProtocol
		}
		if waiter := p.takeWaiter(reply.ID); waiter != nil {
			waiter <- reply
		}
	}
}

func (p *helperProcess) addWaiter() (uint64, chan storeReply) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lastID++
	p.waiting[p.lastID] = make(chan storeReply, 1)
	return p.lastID, p.waiting[p.lastID]
}

func (p *helperProcess) takeWaiter(id uint64) chan storeReply {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer delete(p.waiting, id)
	return p.waiting[id]
}

func (p *helperProcess) send(ctx context.Context, request storeRequest) error {
	request.Version = storeProtocol
	line, err := json.Marshal(request)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	select {
	case p.requests <- append(line, '\n'):
		return nil
	case <-p.life.Done():
		return context.Cause(p.life)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *helperProcess) ask(ctx context.Context, request storeRequest) (storeReply, error) {
	id, waiter := p.addWaiter()
	defer p.takeWaiter(id)
	request.ID = id
	if err := p.send(ctx, request); err != nil {
		return storeReply{}, err
	}
	select {
	case reply := <-waiter:
		return reply, nil
	case <-p.life.Done():
		return storeReply{}, context.Cause(p.life)
	case <-ctx.Done():
		// Left to its retries, a Put could bring back what a later request has deleted.
		go func() { _ = p.send(p.life, storeRequest{ID: id, Operation: cancelOperation}) }()
		return storeReply{}, ctx.Err()
	}
}
