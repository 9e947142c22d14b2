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
	"sync/atomic"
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

// serve repeats a request once if the helper dies under it, as one does that gets a job's cancel before it
// can ignore signals. Every request may be repeated.
func (h *helperStore) serve(ctx context.Context, request storeRequest) (reply storeReply, err error) {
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
	life    context.Context // its cause says why no reply can come any more
	lastID  atomic.Uint64
	waiting sync.Map // a chan storeReply for each ID

	writing  sync.Mutex
	requests *json.Encoder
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
	p := &helperProcess{life: life, requests: json.NewEncoder(stdin)}
	go func() {
		end(p.readReplies(stdout))
		_ = cmd.Process.Kill() // it has most likely ended
		_ = cmd.Wait()
	}()
	return p, nil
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
		if waiter, found := p.waiting.LoadAndDelete(reply.ID); found {
			waiter.(chan storeReply) <- reply
		}
	}
}

// send leaves out a request that was given up while the helper did not read.
func (p *helperProcess) send(ctx context.Context, request storeRequest) {
	p.writing.Lock()
	defer p.writing.Unlock()
	if request.Version = storeProtocol; ctx.Err() == nil {
		_ = p.requests.Encode(request) // the reader notices the helper's end
	}
}

func (p *helperProcess) ask(ctx context.Context, request storeRequest) (storeReply, error) {
	request.ID = p.lastID.Add(1)
	waiter := make(chan storeReply, 1)
	p.waiting.Store(request.ID, waiter)
	defer p.waiting.Delete(request.ID)
	p.send(ctx, request)
	select {
	case reply := <-waiter:
		return reply, nil
	case <-p.life.Done():
		if len(waiter) > 0 { // it has answered first
			return <-waiter, nil
		}
		return storeReply{}, context.Cause(p.life)
	case <-ctx.Done():
		// Left to its retries, a Put could bring back what a later request has deleted.
		p.send(p.life, storeRequest{ID: request.ID, Operation: cancelOperation})
		return storeReply{}, ctx.Err()
	}
}
