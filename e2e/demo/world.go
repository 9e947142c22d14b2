package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const linkBytesPerSecond = 50e6

var providers = []registry.Package{
	{Name: "cloud", Version: "5.1.0", Size: 48 << 20},
	{Name: "dns", Version: "3.4.2", Size: 24 << 20},
	{Name: "random", Version: "1.0.7", Size: 16 << 20},
}

// A world is what all scenarios share.
type world struct {
	registry *registry.Registry
	backend  *httpbackend.Server
	rig      *tfrig.Rig
	runners  []runner
}

// A runner is one column of the table.
type runner struct {
	name     string
	argv     []string
	mustPass bool
}

func newWorld(ctx context.Context) (*world, error) {
	tool, toolErr := testkit.Terraform.Find()
	example, buildErr := gobuild.Program(ctx, "examples/runner")
	self, selfErr := os.Executable()
	if err := errors.Join(toolErr, buildErr, selfErr); err != nil {
		return nil, err
	}
	w := &world{runners: []runner{
		{name: "plain os/exec", argv: []string{self, plainCommand}},
		{name: "procsafe", argv: []string{example, "-force-unlock", "auto", "-allow-racy"}, mustPass: true},
	}}

	var err error
	if w.registry, err = registry.Start(providers...); err != nil {
		return nil, err
	}
	w.registry.SetBandwidth(linkBytesPerSecond)
	if w.backend, err = httpbackend.Start(); err != nil {
		w.registry.Close()
		return nil, err
	}
	if w.rig, err = tfrig.New(tool, w.registry); err != nil {
		w.registry.Close()
		w.backend.Close()
		return nil, err
	}
	return w, nil
}

func (w *world) close() error {
	left := testkit.SettledProcesses("HOME="+w.rig.Dir, 10*time.Second)
	w.registry.Close()
	w.backend.Close()
	w.rig.Close()
	if len(left) > 0 {
		return fmt.Errorf("still running: %s", strings.Join(left, ", "))
	}
	return nil
}
