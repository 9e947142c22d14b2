package statelock

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/tfcli"
	"github.com/procsafe/procsafe/statelock/internal/backend"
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
		failed := r.releaseFailed(ctx, j, err, output)
		// With both kinds of lock, force-unlock on s3 fails after it has released them.
		if c.opts.Unlock != nil || !errors.As(err, new(*exec.ExitError)) || !r.attempt.backend.HasTwoLocks() {
			return failed
		}
		c.released, c.report.StateMayBeIncomplete = r.lock.ID, mayBeIncomplete(r.lock, j.evidence)
		return nil
	}
	c.released, c.report.Unlocked, c.report.StateMayBeIncomplete = r.lock.ID, true, mayBeIncomplete(r.lock, j.evidence)
	r.ledger.Note(func(status *journal.Status) { status.Refused = nil })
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

func (r recovery) releaseFailed(ctx context.Context, j judgement, err error, output string) *Error {
	j.Decision = Decision{Reason: "the release failed: " + err.Error()}
	switch _, wedged := Parse(output); {
	case wedged && j.evidence.Backend == "kubernetes":
		j.Reason += "; force-unlock cannot clear a Lease that has no state yet, but package kube's Unlock can"
	case j.evidence.Backend == "http" && r.call.opts.Unlock == nil:
		j.Reason += "; if the server frees a lock only for its ID, which terraform force-unlock does not send, set Options.Unlock"
	}
	r.log(ctx, "could not release the state lock", j)
	r.noteRefusal(j)
	locked := r.locked(j.Reason, errors.Join(err, r.audit(ctx, journal.ReleaseFailed, j)))
	locked.Output = output
	return locked
}

// releaseObstacle says why this lock cannot be released here, or is "".
func (r recovery) releaseObstacle() string {
	switch recorded, err := backend.Recorded(r.attempt.launch.inv); {
	case r.call.opts.Unlock != nil:
	case r.attempt.launch.tool == "":
		return "the command is not the tool itself, so it cannot run force-unlock; set Options.Tool or Options.Unlock"
	case err != nil:
		return "the directory's backend could not be read: " + err.Error()
	// A saved plan names a backend of its own, and an init can change the directory's.
	case !r.attempt.backend.Same(recorded):
		return "force-unlock would go to the backend that the directory is initialised for, which is not known to be the locked one; " +
			"release it from a directory that is initialised for that state, or set Options.Unlock"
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
	tool, options := cmp.Or(r.call.opts.Tool, r.attempt.launch.tool), []string{"-force"}
	if variables := r.attempt.backend.Variables; isTofu(tool) && len(variables) > 0 {
		// In a file, since a plan's variables can be secrets.
		text, _ := json.Marshal(variables) // it came from JSON
		path, err := r.call.state.WriteTemporary(".tfvars.json", text)
		defer os.Remove(path)
		if err != nil {
			return "", err
		}
		options = append(options, "-var-file="+path)
	}
	cmd := sibling(r.attempt.launch.inv, tool, "force-unlock", options, r.lock.ID)
	cmd.SysProcAttr = cloneAttr(r.attempt.launch.attr)
	cmd.Env = cmdutil.Setenv(cmd.Env, "TF_WORKSPACE", r.attempt.backend.Workspace) // another may have been selected since
	captured := execx.NewCapture(0)
	cmd.Stdout, cmd.Stderr = captured, captured
	// If this process dies, no run may start while the command can still strike.
	defer alive.Pass(cmd, r.ledger.Gate())()
	opts := r.call.opts.Exec
	opts.Timeout, opts.Grace, opts.Leftovers = min(cmp.Or(opts.Timeout, releaseTimeout), releaseTimeout), releaseGrace, execx.StopGroup
	_, err = execx.Run(ctx, cmd, opts)
	return captured.String(), err
}

// sibling builds a command that sees the same backend as inv does.
func sibling(inv tfcli.Invocation, tool, subcommand string, options []string, operand string) *exec.Cmd {
	var args []string
	if inv.Chdir != "" {
		args = append(args, "-chdir="+inv.Chdir)
	}
	args = slices.Concat(args, strings.Fields(subcommand), options)
	// OpenTofu's backend block can use variables.
	if isTofu(tool) {
		for _, option := range []string{"var-file", "var"} {
			for _, value := range inv.Values(option) {
				args = append(args, "-"+option+"="+value)
			}
		}
	}
	if strings.HasPrefix(operand, "-") {
		args = append(args, "--")
	}
	cmd := exec.Command(tool, append(args, operand)...)
	// Options meant for plan and apply, such as -input=false, would fail it.
	cmd.Dir, cmd.Env = inv.StartDir, cmdutil.Unsetenv(inv.Env, "TF_CLI_ARGS")
	return cmd
}

func isTofu(tool string) bool { return strings.Contains(filepath.Base(tool), "tofu") }
