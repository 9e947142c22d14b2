package moduledir

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/proctable"
)

// poll is short beside a clone, and long beside a walk through /proc.
const poll = 25 * time.Millisecond

// takeTurn locks the data directory itself. That needs no file, and is the same lock for all
// who use the workspace, whatever their cache and under whatever path.
func (in *Install) takeTurn(ctx context.Context, onWait func()) error {
	if _, err := os.Stat(in.data.inv.Dir); err != nil {
		return err
	}
	for {
		for dir := in.data.inv.DataDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if _, err := os.Lstat(dir); !disk.IsAbsent(err) {
				break
			}
			in.created = append(in.created, dir)
		}
		if err := os.MkdirAll(in.data.inv.DataDir, 0o777); err != nil || !alive.Supported {
			return err
		}
		dir, err := os.Open(in.data.inv.DataDir)
		if os.IsNotExist(err) {
			continue
		} else if err != nil {
			return err
		}
		if err := await(ctx, onWait, func() bool { return alive.TryLockFile(dir) == alive.Left }); err != nil {
			in.created = nil // it is the other run's now
			_ = dir.Close()
			return err
		}
		in.turn = alive.OfFile(dir)
		locked, err := dir.Stat()
		if now, gone := os.Stat(in.data.inv.DataDir); err == nil && gone == nil && os.SameFile(locked, now) {
			return nil
		}
		_ = in.turn.Revoke() // the run before has removed the empty directory
	}
}

func await(ctx context.Context, onWait func(), isBusy func() bool) error {
	for first := true; isBusy(); first = false {
		if first {
			onWait()
		}
		if cmdutil.ClosedWithin(ctx.Done(), poll) {
			return ctx.Err()
		}
	}
	return nil
}

func canSeeProcesses() bool { return proctable.Usable() == nil }

// hasProcesses finds what is left of a run by its environment, since a tool that the caller's
// own code has started inherits no lock. An orphaned git still writes a module's directory,
// and removes it if the clone fails.
func hasProcesses(id string) (found bool) {
	if id == "" {
		return false
	}
	_ = proctable.Walk(func(p proctable.Process) { // where there is no table, the lock has to do
		if !found && !p.Dead() && p.PID != os.Getpid() {
			env, _ := proctable.Environ(p.PID)
			found = slices.Contains(env, Variable+"="+id) && !isDaemon(p)
		}
	})
	return found
}

// isDaemon reports the helpers of a clone that stay for hours, and write no module.
func isDaemon(p proctable.Process) bool {
	argv, _ := proctable.Argv(p.PID)
	return slices.Contains([]string{"ssh", "ssh-agent", "gpg-agent"}, p.Comm) ||
		slices.ContainsFunc(argv, func(arg string) bool { return strings.HasSuffix(arg, "--daemon") })
}
