package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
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
	*tfrig.Lab
	runners []runner
}

// A runner is one column of the table.
type runner struct {
	name     string
	argv     []string
	mustPass bool
}

func newWorld(ctx context.Context) (*world, error) {
	example, buildErr := gobuild.Program(ctx, "examples/runner")
	self, selfErr := os.Executable()
	if err := errors.Join(buildErr, selfErr); err != nil {
		return nil, err
	}
	w := &world{runners: []runner{
		{name: "plain os/exec", argv: []string{self, plainCommand}},
		{name: "procsafe", argv: []string{example, "-force-unlock", "auto", "-allow-racy"}, mustPass: true},
	}}

	var err error
	if w.Lab, err = tfrig.StartLab(testkit.Terraform, providers...); err != nil {
		return nil, err
	}
	w.Registry.SetBandwidth(linkBytesPerSecond)
	return w, nil
}

func (w *world) close() error {
	left := testkit.SettledProcesses("HOME="+w.Rig.Dir, 10*time.Second)
	w.Close()
	if len(left) > 0 {
		return fmt.Errorf("still running: %s", strings.Join(left, ", "))
	}
	return nil
}
