// Package faultproxy is a TCP proxy on loopback that breaks a connection at a
// chosen byte of what the server sends.
package faultproxy

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
)

// A Kind is a way to break a connection.
type Kind string

// The kinds.
const (
	Cut   Kind = "cut"   // close it in good order
	Reset Kind = "reset" // close it with a TCP reset
	Stall Kind = "stall" // send nothing more, until the client gives up
)

// A Fault breaks one connection.
type Fault struct {
	Kind Kind

	// After is how many bytes pass first, counted over all connections since
	// the call of Inject or the fault before.
	After int64

	// Then, if set, is called when the fault strikes.
	Then func()
}

// Counts say what has happened since the last Inject.
type Counts struct {
	Connections int
	Bytes       int64 // from the server
	Struck      int   // faults
}

// A Proxy passes connections on to one server.
type Proxy struct {
	Addr string // where clients connect

	mu      sync.Mutex
	pending []Fault
	counts  Counts
}

// Start returns a proxy for the server at target. It ends with the test.
func Start(t testing.TB, target string) *Proxy {
	t.Helper()
	p := &Proxy{}
	p.Addr = Serve(t, func(ctx context.Context, client *net.TCPConn) { p.relay(ctx, client, target) })
	return p
}

// Serve calls handle for each connection to the loopback address that it
// returns. At the end of the test it ends ctx, closes them all, and waits.
func Serve(t testing.TB, handle func(ctx context.Context, conn *net.TCPConn)) (addr string) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for {
			conn, err := listener.AcceptTCP()
			if err != nil {
				return
			}
			running.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
				handle(ctx, conn)
			})
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		cancel()
		running.Wait()
	})
	return listener.Addr().String()
}

// Inject replaces the faults that are yet to strike, each once and in order,
// and starts counting anew.
func (p *Proxy) Inject(faults ...Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending, p.counts = append([]Fault(nil), faults...), Counts{}
}

// Counts returns what has happened since the last Inject.
func (p *Proxy) Counts() Counts {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts
}

func (p *Proxy) relay(ctx context.Context, client *net.TCPConn, target string) {
	p.mu.Lock()
	p.counts.Connections++
	p.mu.Unlock()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	server := conn.(*net.TCPConn)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	clientDone := make(chan struct{})
	go func() {
		defer close(clientDone)
		if _, err := io.Copy(server, client); err != nil {
			_, _ = io.Copy(io.Discard, client) // the server may have gone first
		}
		_ = server.CloseWrite()
	}()

	switch p.download(client, server) {
	case Reset:
		_ = client.SetLinger(0)
		_ = client.Close()
	case Stall:
	default:
		_ = client.CloseWrite()
	}
	_ = server.Close()
	<-clientDone
}

// download copies until the server has ended or a fault strikes.
func (p *Proxy) download(client io.Writer, server io.Reader) Kind {
	buffer := make([]byte, 32<<10)
	for {
		n, readErr := server.Read(buffer)
		n, fault := p.admit(n)
		_, writeErr := client.Write(buffer[:n])
		if fault.Then != nil {
			fault.Then()
		}
		if fault.Kind != "" || readErr != nil || writeErr != nil {
			return fault.Kind
		}
	}
}

// admit returns how many of n bytes may pass, and the fault that stops the rest.
func (p *Proxy) admit(n int) (passed int, struck Fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case len(p.pending) == 0:
	case p.pending[0].After >= int64(n):
		p.pending[0].After -= int64(n)
	default:
		struck, p.pending = p.pending[0], p.pending[1:]
		n = int(struck.After)
		p.counts.Struck++
	}
	p.counts.Bytes += int64(n)
	return n, struck
}
