package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"
)

const (
	protocol = 1

	// lastWords is how long requests may go on after stdin has ended. If procsafe was killed, one of them may
	// be the upload of a state's only copy.
	lastWords = 5 * time.Second
)

type operation string

const (
	putOperation    operation = "put"
	getOperation    operation = "get"
	listOperation   operation = "list"
	deleteOperation operation = "delete"
	cancelOperation operation = "cancel"
)

type request struct {
	Version   int       `json:"version"`
	ID        uint64    `json:"id"`
	Operation operation `json:"op"`
	Name      string    `json:"name"`
	Data      []byte    `json:"data"`
}

type reply struct {
	Version int      `json:"version"`
	ID      uint64   `json:"id"`
	Data    []byte   `json:"data,omitempty"`
	Names   []string `json:"names,omitempty"`
	Missing bool     `json:"missing,omitempty"`
	Error   string   `json:"error,omitempty"`
}

type store interface {
	Put(ctx context.Context, name string, data []byte) error
	Get(ctx context.Context, name string) ([]byte, error)
	List(ctx context.Context, prefix string) ([]string, error)
	Delete(ctx context.Context, name string) error
}

// A server works on every request at once, so that a slow upload does not delay a plan's sign of life.
type server struct {
	open    func() (store, error)
	working sync.WaitGroup

	mu      sync.Mutex
	cancels map[uint64]context.CancelFunc

	writing sync.Mutex
	replies *json.Encoder
}

func serve(in io.Reader, out io.Writer, open func() (store, error)) error {
	s := &server{open: open, cancels: map[uint64]context.CancelFunc{}, replies: json.NewEncoder(out)}
	defer s.drain()
	for requests := json.NewDecoder(in); ; {
		var r request
		switch err := requests.Decode(&r); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return errors.New("the input is no request in JSON")
		case r.Operation == cancelOperation:
			s.cancel(r.ID)
		default:
			s.start(r)
		}
	}
}

func (s *server) start(r request) {
	ctx, cancel := context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancels[r.ID] = cancel
	s.working.Go(func() {
		defer s.cancel(r.ID)
		answer, err := s.perform(ctx, r)
		if err != nil {
			answer = reply{Missing: errors.Is(err, fs.ErrNotExist), Error: err.Error()}
		}
		answer.Version, answer.ID = protocol, r.ID
		s.writing.Lock()
		defer s.writing.Unlock()
		_ = s.replies.Encode(answer) // procsafe has gone, and stdin ends next
	})
}

func (s *server) cancel(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel, found := s.cancels[id]; found {
		cancel()
		delete(s.cancels, id)
	}
}

func (s *server) perform(ctx context.Context, r request) (answer reply, err error) {
	if r.Version != protocol {
		return answer, fmt.Errorf("procsafe-store speaks protocol %d, not %d: install the one of procsafe's release",
			protocol, r.Version)
	}
	bucket, err := s.open()
	if err != nil {
		return answer, err
	}
	switch r.Operation {
	case putOperation:
		err = bucket.Put(ctx, r.Name, r.Data)
	case getOperation:
		answer.Data, err = bucket.Get(ctx, r.Name)
	case listOperation:
		answer.Names, err = bucket.List(ctx, r.Name)
	case deleteOperation:
		err = bucket.Delete(ctx, r.Name)
	default:
		err = fmt.Errorf("procsafe-store has no operation %.20q", r.Operation)
	}
	return answer, err
}

func (s *server) drain() {
	done := make(chan struct{})
	go func() {
		s.working.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(lastWords):
	}
}
