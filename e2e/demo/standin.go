package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// showStandIn kills a plan that holds the state lock, and plans again through
// cmd/procsafe.
func (w *world) showStandIn(ctx context.Context) error {
	const state = "stand-in"
	program, err := gobuild.Program(ctx, "cmd/procsafe")
	dir, data := filepath.Join(w.Rig.Dir, state), filepath.Join(w.Rig.Dir, state+"-data")
	if err = errors.Join(err, tfrig.WriteRoot(dir, w.Backend.HCL(state))); err != nil {
		return err
	}
	command := func(argv ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
		cmd.Dir, cmd.Env = dir, append(slices.Clip(w.Rig.Env), "PROCSAFE_DIR="+data, "PROCSAFE_FORCE_UNLOCK=auto", "PROCSAFE_ALLOW_RACY=1")
		return cmd
	}
	if err := command(program, "terraform", "init").Run(); err != nil {
		return err
	}

	fmt.Println("\n== With no Go at all: PROCSAFE_FORCE_UNLOCK=auto PROCSAFE_ALLOW_RACY=1")
	stalled, _ := w.Backend.StallHolder(state)
	killed := command(program, "terraform", "plan")
	if err := killed.Start(); err != nil {
		return err
	}
	select {
	case <-stalled:
		_ = tfrig.AwaitHeld(ctx, filepath.Join(data, "journal")) // without it, the last plan fails
	case <-ctx.Done():
	case <-time.After(testkit.Patience):
	}
	testkit.KillTree(killed.Process.Pid)
	fmt.Println("$ procsafe terraform plan\n ", killed.Wait())

	out, plainErr := command(w.Rig.Tool, "plan", "-no-color").CombinedOutput()
	fmt.Println("$ terraform plan\n ", regexp.MustCompile("Error: .*").FindString(string(out)))
	out, err = command(program, "terraform", "plan", "-no-color").CombinedOutput()
	fmt.Println("$ procsafe terraform plan\n ", strings.Join(regexp.MustCompile("No changes.*|procsafe: .*").FindAllString(string(out), -1), "\n  "))
	if plainErr == nil {
		return errors.New("the killed plan left no lock")
	}
	return err
}
