package statelock

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

const (
	// Runs on the state wait for a release, so it cannot take for ever.
	releaseTimeout = 2 * time.Minute
	// force-unlock has no state to save.
	releaseGrace = 5 * time.Second
)

// releaseLock carries out a decision that is already in the audit log.
func (r recovery) releaseLock(ctx context.Context, found finding, decision Decision) error {
	r.ledger.NoteRelease()
	output, err := "", errors.Join(r.ledger.Save(), ctx.Err())
	if err == nil {
		output, err = r.unlock(ctx)
	}
	if err != nil {
		failure := Decision{Reason: "the release failed: " + err.Error()}
		if _, wedged := Parse(output); wedged && found.Backend == "kubernetes" {
			failure.Reason += "; force-unlock cannot clear a Lease that has no state yet, but package kube's Unlock can"
		}
		r.log(ctx, "could not release the state lock", failure)
		locked := r.locked(failure.Reason, errors.Join(err, r.audit(ctx, journal.ReleaseFailed, found, failure)))
		locked.Output = output
		return locked
	}
	r.report.Unlocked, r.report.StateMayBeIncomplete = true, mayBeIncomplete(atWorst(r.lock), found.Evidence)
	r.log(ctx, "released the state lock", decision)
	if r.report.StateMayBeIncomplete {
		r.opts.Logger.WarnContext(ctx, "the state may be incomplete", "state", r.key)
	}
	// A state has one lock, so no run that had ended holds one now.
	r.ledger.Forget(superseded(r.ledger.Runs, append(found.runs, r.endedBefore...), r.record.Place)...)
	if err := errors.Join(r.ledger.Save(), r.audit(ctx, journal.Released, found, decision)); err != nil {
		r.opts.Logger.WarnContext(ctx, "could not journal the release", "state", r.key, "error", err)
	}
	return nil
}

// unlockObstacle says why this lock cannot be released here, or is "".
func (r recovery) unlockObstacle() string {
	switch {
	case r.opts.Unlock != nil:
	case r.tool == "":
		return "the command is not the tool itself, so it cannot run force-unlock; set Options.Tool or Options.Unlock"
	// The tool looks for these even after "--", prints its version and exits 0.
	case slices.Contains([]string{"-v", "-version", "--version"}, r.lock.ID):
		return "the tool would read this lock ID as an option; set Options.Unlock, or release it in the backend"
	}
	return ""
}

func (r recovery) unlock(ctx context.Context) (output string, err error) {
	if r.opts.Unlock != nil {
		ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
		defer cancel()
		return "", r.opts.Unlock(ctx, r.lock)
	}
	cmd := r.forceUnlock(cmp.Or(r.opts.Tool, r.tool), r.lock.ID)
	captured := execx.NewCapture(0)
	cmd.Stdout, cmd.Stderr = captured, captured
	// If this process dies, no run may start while the command can still strike.
	if gate := r.ledger.Gate(); gate != nil {
		cmd.ExtraFiles = []*os.File{gate}
	}
	opts := r.opts.Exec
	opts.Timeout, opts.Grace, opts.Leftovers = min(cmp.Or(opts.Timeout, releaseTimeout), releaseTimeout), releaseGrace, execx.StopGroup
	_, err = execx.Run(ctx, cmd, opts)
	return captured.String(), err
}

// forceUnlock builds the command that sees the same backend and workspace as
// the launch did.
func (l *launch) forceUnlock(tool, id string) *exec.Cmd {
	var args []string
	if l.inv.Chdir != "" {
		args = append(args, "-chdir="+l.inv.Chdir)
	}
	args = append(args, "force-unlock", "-force")
	// OpenTofu's backend block can use variables.
	if strings.Contains(filepath.Base(tool), "tofu") {
		for _, option := range []string{"var-file", "var"} {
			for _, value := range l.inv.Values(option) {
				args = append(args, "-"+option+"="+value)
			}
		}
	}
	if strings.HasPrefix(id, "-") {
		args = append(args, "--")
	}
	cmd := exec.Command(tool, append(args, id)...)
	cmd.Dir, cmd.SysProcAttr = l.inv.StartDir, cloneAttr(l.attr)
	// Options meant for plan and apply, such as -input=false, would fail it.
	cmd.Env = cmdutil.Unsetenv(l.inv.Env, "TF_CLI_ARGS")
	return cmd
}
