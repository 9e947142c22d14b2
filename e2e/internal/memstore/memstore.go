// Package memstore is a statelock.Store in memory, whose clients can each fail, hang or be slow.
package memstore

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

// An Op is a kind of request.
type Op string

// The requests of a store.
const (
	Put    Op = "put"
	Get    Op = "get"
	List   Op = "list"
	Delete Op = "delete"
)

// A Request has the prefix of a List as its Name.
type Request struct {
	Op   Op
	Name string
	Data []byte
}

// A Fault stands between a client and the bucket. A request has no effect unless it is passed to serve.
type Fault func(ctx context.Context, r Request, serve func(Request) error) error

// ErrRefused is the error of [Refuse].
var ErrRefused = errors.New("the store refuses")

// Refuse fails every request at once.
func Refuse(context.Context, Request, func(Request) error) error { return ErrRefused }

// Hang answers no request.
func Hang(ctx context.Context, _ Request, _ func(Request) error) error {
	<-ctx.Done()
	return ctx.Err()
}

// Delay makes each round trip take so long. A request takes effect half-way, even if its client has given up.
func Delay(roundTrip time.Duration) Fault {
	return func(_ context.Context, r Request, serve func(Request) error) error {
		time.Sleep(roundTrip / 2)
		defer time.Sleep(roundTrip / 2)
		return serve(r)
	}
}

// A Bucket holds the objects. The zero value is empty. It is safe for concurrent use, as are its clients.
type Bucket struct {
	mu      sync.Mutex
	objects map[string][]byte
}

// Objects returns those whose names begin with prefix.
func (b *Bucket) Objects(prefix string) map[string][]byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	found := maps.Clone(b.objects)
	maps.DeleteFunc(found, func(name string, _ []byte) bool { return !strings.HasPrefix(name, prefix) })
	return found
}

// Names returns those of [Bucket.Objects], sorted.
func (b *Bucket) Names(prefix string) []string { return slices.Sorted(maps.Keys(b.Objects(prefix))) }

// Set replaces an object. Nil deletes it.
func (b *Bucket) Set(name string, data []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.objects == nil {
		b.objects = map[string][]byte{}
	}
	if b.objects[name] = data; data == nil {
		delete(b.objects, name)
	}
}

// A Client is one runner's way to a bucket.
type Client struct {
	bucket *Bucket

	mu      sync.Mutex
	fault   Fault
	served  []Request
	changed chan struct{} // closed and replaced as served grows
}

// Client returns a new one. fault may be nil.
func (b *Bucket) Client(fault Fault) *Client {
	return &Client{bucket: b, fault: fault, changed: make(chan struct{})}
}

// SetFault applies to the requests that begin from now on. Nil is none.
func (c *Client) SetFault(fault Fault) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fault = fault
}

// Served returns the requests that have reached the bucket, oldest first.
func (c *Client) Served() []Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.served)
}

// AwaitPut reports whether the client has put an object with that text, or does before giveUp is closed.
func (c *Client) AwaitPut(text string, giveUp <-chan struct{}) bool {
	for {
		c.mu.Lock()
		found := slices.ContainsFunc(c.served, func(r Request) bool { return bytes.Contains(r.Data, []byte(text)) })
		changed := c.changed
		c.mu.Unlock()
		if found {
			return true
		}
		select {
		case <-changed:
		case <-giveUp:
			return false
		}
	}
}

// A Reply has the Data of a Get, or the Names of a List.
type Reply struct {
	Data  []byte
	Names []string
}

// Do makes a request of any kind.
func (c *Client) Do(ctx context.Context, r Request) (reply Reply, err error) {
	serve := func(r Request) (err error) {
		reply, err = c.serve(r)
		return err
	}
	c.mu.Lock()
	fault := c.fault
	c.mu.Unlock()
	if fault == nil {
		err = serve(r)
	} else {
		err = fault(ctx, r, serve)
	}
	if err != nil {
		return Reply{}, err
	}
	return reply, nil
}

func (c *Client) serve(r Request) (reply Reply, err error) {
	switch r.Op {
	case Put:
		c.bucket.Set(r.Name, append([]byte{}, r.Data...))
	case Delete:
		c.bucket.Set(r.Name, nil)
	case List:
		reply.Names = c.bucket.Names(r.Name)
	case Get:
		if reply.Data = c.bucket.Objects(r.Name)[r.Name]; reply.Data == nil {
			err = fs.ErrNotExist
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.served = append(c.served, r)
	close(c.changed)
	c.changed = make(chan struct{})
	return reply, err
}

// Put implements statelock.Store.
func (c *Client) Put(ctx context.Context, name string, data []byte) error {
	_, err := c.Do(ctx, Request{Put, name, data})
	return err
}

// Get implements statelock.Store.
func (c *Client) Get(ctx context.Context, name string) ([]byte, error) {
	reply, err := c.Do(ctx, Request{Op: Get, Name: name})
	return reply.Data, err
}

// List implements statelock.Store.
func (c *Client) List(ctx context.Context, prefix string) ([]string, error) {
	reply, err := c.Do(ctx, Request{Op: List, Name: prefix})
	return reply.Names, err
}

// Delete implements statelock.Store.
func (c *Client) Delete(ctx context.Context, name string) error {
	_, err := c.Do(ctx, Request{Op: Delete, Name: name})
	return err
}
