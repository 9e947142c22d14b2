//go:build unix

package testkit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A Gate holds real programs still at a chosen point, such as a git hook or a
// provisioner, and tells when one has arrived. It opens by itself when this
// process ends, so nothing stays blocked in it.
type Gate struct {
	arrivals, barrier *os.File
}

// NewGate makes a closed gate in dir, which holds no other gate.
func NewGate(dir string) (*Gate, error) {
	arrivals, err := openFIFO(filepath.Join(dir, "arrivals"))
	if err != nil {
		return nil, err
	}
	barrier, err := openFIFO(filepath.Join(dir, "barrier"))
	if err != nil {
		return nil, errors.Join(err, arrivals.Close())
	}
	return &Gate{arrivals: arrivals, barrier: barrier}, nil
}

// TempGate makes a closed gate that opens when the test ends.
func TempGate(t testing.TB) *Gate {
	t.Helper()
	gate, err := NewGate(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(gate.Close)
	return gate
}

func openFIFO(path string) (*os.File, error) {
	if err := unix.Mkfifo(path, 0o666); err != nil {
		return nil, &os.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

// Script returns a shell command that announces its arrival and then waits
// until the gate is open. It leaves the standard streams alone and exits 0.
func (g *Gate) Script() string {
	// Opening for reading and writing first keeps open(2) from blocking. The
	// read then ends when the last writer, this process, has closed.
	return fmt.Sprintf("(exec 9<>%[1]s 8<%[1]s 9>&-; echo 1<>%[2]s; read -r _ <&8; true)",
		ShellQuote(g.barrier.Name()), ShellQuote(g.arrivals.Name()))
}

// Await returns once for each arrival. It gives up when ctx ends, or after
// [Patience].
func (g *Gate) Await(ctx context.Context) error {
	if err := g.arrivals.SetReadDeadline(time.Now().Add(Patience)); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = g.arrivals.SetReadDeadline(time.Now()) })()
	if _, err := g.arrivals.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("nothing arrived at the gate: %w", err)
	}
	return nil
}

// Open lets through whatever waits, and whatever arrives later.
func (g *Gate) Open() { _ = g.barrier.Close() }

// Close opens the gate and stops counting arrivals.
func (g *Gate) Close() {
	g.Open()
	_ = g.arrivals.Close()
}

// ShellQuote returns text as one word for /bin/sh.
func ShellQuote(text string) string {
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
