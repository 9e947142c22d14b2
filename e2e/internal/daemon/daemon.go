// Package daemon runs real servers, such as etcd and MinIO, for as long as a test needs them.
package daemon

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/testkit"
)

// A Group is servers that share a working directory and a log, and end together.
type Group struct {
	Dir string

	log       *execx.Capture
	processes []*execx.Process
}

// NewGroup makes the directory, whose name begins with prefix.
func NewGroup(prefix string) (*Group, error) {
	dir, err := os.MkdirTemp("", prefix)
	return &Group{Dir: dir, log: execx.NewCapture(8 << 10)}, err
}

// Start starts a server. A watchdog ends it if this process is killed.
func (g *Group) Start(cmd *exec.Cmd) error {
	cmd.Dir, cmd.Stdout, cmd.Stderr = g.Dir, g.log, g.log
	process, err := execx.Start(context.Background(), cmd, execx.Options{Watchdog: true, Grace: time.Second})
	if err == nil {
		g.processes = append(g.processes, process)
	}
	return err
}

// Await calls ready until it succeeds, since the servers announce nothing. An error carries their log.
func (g *Group) Await(ready func() error) error {
	for deadline := time.Now().Add(testkit.Patience); ; time.Sleep(100 * time.Millisecond) {
		err := ready()
		if err == nil {
			return nil
		}
		for _, process := range g.processes {
			if cmdutil.IsClosed(process.Done()) {
				return fmt.Errorf("a server has ended: %w\n%s", err, g.log)
			}
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("a server is not ready: %w\n%s", err, g.log)
		}
	}
}

// Close kills the servers and deletes their data.
func (g *Group) Close() {
	for _, process := range g.processes {
		process.Kill()
		_, _ = process.Wait() // it was killed
	}
	_ = os.RemoveAll(g.Dir)
}

// FreePorts returns n different ports on which nothing listens at 127.0.0.1.
func FreePorts(n int) (ports []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // only then can a port come up twice
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
