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

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/statelock/internal/journal"
)

// release carries out a decision that is already in the audit log.
func (r recovery) release(ctx context.Context, j judgement) error {
	c := r.call
	r.ledger.NoteRelease()
	output, err := "", errors.Join(r.ledger.Save(), ctx.Err())
	if err == nil {
		output, err = r.unlock(ctx)
	}
	if err != nil {
		j.Decision = Decision{Reason: "the release failed: " + err.Error()}
		if _, wedged := Parse(output); wedged && j.evidence.Backend == "kubernetes" {
			j.Reason += "; force-unlock cannot clear a Lease that has no state yet, but package kube's Unlock can"
		}
		r.log(ctx, "could not release the state lock", j)
		locked := r.locked(j.Reason, errors.Join(err, r.audit(ctx, journal.ReleaseFailed, j)))
		locked.Output = output
		return locked
	}
	c.report.Unlocked, c.report.StateMayBeIncomplete = true, mayBeIncomplete(atWorst(r.lock), j.evidence)
	r.log(ctx, "released the state lock", j)
	if c.report.StateMayBeIncomplete {
		c.opts.Logger.WarnContext(ctx, "the state may be incomplete", "state", c.key)
	}
	// A state has one lock, so no run that had ended holds one now.
	r.ledger.Retire(r.ledger.Over(), r.attempt.record.Place)
	if err := errors.Join(r.ledger.Save(), r.audit(ctx, journal.Released, j)); err != nil {
		c.opts.Logger.WarnContext(ctx, "could not journal the release", "state", c.key, "error", err)
	}
	return nil
}

// releaseObstacle says why this lock cannot be released here, or is "".
func (r recovery) releaseObstacle() string {
	switch {
	case r.call.opts.Unlock != nil:
	case r.attempt.launch.tool == "":
		return "the command is not the tool itself, so it cannot run force-unlock; set Options.Tool or Options.Unlock"
	// The tool looks for these even after "--", prints its version and exits 0.
	case slices.Contains([]string{"-v", "-version", "--version"}, r.lock.ID):
		return "the tool would read this lock ID as an option; set Options.Unlock, or release it in the backend"
	}
	return ""
}

func (r recovery) unlock(ctx context.Context) (output string, err error) {
	if r.call.opts.Unlock != nil {
		ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
		defer cancel()
		return "", r.call.opts.Unlock(ctx, r.lock)
	}
	cmd := r.attempt.launch.forceUnlock(cmp.Or(r.call.opts.Tool, r.attempt.launch.tool), r.lock.ID)
	captured := execx.NewCapture(0)
	cmd.Stdout, cmd.Stderr = captured, captured
	// If this process dies, no run may start while the command can still strike.
	if gate := r.ledger.Gate(); gate != nil {
		cmd.ExtraFiles = []*os.File{gate}
	}
	opts := r.call.opts.Exec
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
