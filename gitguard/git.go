package gitguard

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// Git runs git with args through [Repo.Run] and returns its standard output
// as it is, also after a failure.
//
// It tries again, as Options.Retry allows, only commands that are safe to
// repeat: fetch, clone, ls-remote, checkout, reset, submodule update, gc and
// their like, but never push, pull, commit, merge or a command that it does
// not know. When a fetch fails because branch a has become a/b, it prunes the
// remote's tracking refs first. A merge, cherry-pick or revert that is stopped
// is taken back, unless edits were staged before it.
func (r *Repo) Git(ctx context.Context, args ...string) (stdout string, err error) {
	c := parseCommand(args)
	if c.startsMerge() {
		return r.merge(ctx, c, args)
	}
	if !c.repeatable() {
		return r.git(ctx, args...)
	}
	pruned := false
	// Having moved HEAD, a checkout can still fail, in a hook.
	safe := func(failed *Error) bool { return !c.startsFromHead() || gitfail.IndexWasLocked(failed.Stderr) }
	err = r.retry(ctx, safe, func(ctx context.Context, r *Repo) (err error) {
		stdout, err = r.git(ctx, args...)
		if c.name == "fetch" && !pruned && causeOf(err).Remedy == gitfail.Prune {
			pruned, args = true, r.pruneFor(ctx, c)
			stdout, err = r.git(ctx, args...)
		}
		return err
	})
	return stdout, err
}

// pruneFor drops tracking refs that the remote no longer has, and returns the
// fetch to run next. A plain --prune would miss the old name when one branch
// is fetched, and could delete local branches when a pattern names them.
func (r *Repo) pruneFor(ctx context.Context, fetch command) []string {
	r.log.InfoContext(ctx, "pruning refs that the remote no longer has", "dir", r.dir)
	remotes, _ := r.git(ctx, slices.Concat(fetch.global, []string{"remote"})...) // the next fetch reports what is wrong
	names := strings.Fields(remotes)
	if i := slices.IndexFunc(fetch.args, func(arg string) bool { return slices.Contains(names, arg) }); i >= 0 {
		names = fetch.args[i : i+1]
	}
	at, _ := r.locate() // the fetch has found it
	for _, name := range names {
		_ = checkout.Prune(name, at.Bare, func(call checkout.Call) (string, error) { // the next fetch reports what is wrong
			call.Args = slices.Concat(fetch.global, call.Args)
			out, _, err := r.invoke(ctx, call)
			return out, err
		})
	}
	var tracking, others bool
	for _, arg := range fetch.args {
		if strings.Contains(arg, "*") {
			isTracking := strings.Contains(arg, ":refs/remotes/")
			tracking, others = tracking || isTracking, others || !isTracking
		}
	}
	subcommand := []string{"fetch"}
	if tracking && !others {
		subcommand = append(subcommand, "--prune", "--no-prune-tags")
	}
	return slices.Concat(fetch.global, subcommand, fetch.args)
}

// merge takes back a merge that was stopped, which would block the next one.
// That resets the index, so it is done only if nothing was staged or in progress.
func (r *Repo) merge(ctx context.Context, c command, args []string) (string, error) {
	r, err := r.withEnvAsked(ctx)
	if err != nil {
		return "", err
	}
	git := func(ctx context.Context, args ...string) (string, error) {
		return r.git(ctx, slices.Concat(c.global, args)...)
	}
	dir, err := git(ctx, "rev-parse", "--absolute-git-dir")
	if err == nil {
		_, err = git(ctx, "diff-index", "--cached", "--quiet", "HEAD", "--")
	}
	markers := []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "sequencer"}
	undoable := err == nil && !slices.ContainsFunc(markers, func(name string) bool {
		return disk.Exists(filepath.Join(strings.TrimSuffix(dir, "\n"), name))
	})
	stdout, result, err := r.invoke(ctx, checkout.Call{Args: args})
	if err != nil && undoable && (wasStopped(result) || result.ExitCode < 0) && !result.Survivors {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoPatience)
		defer cancel()
		_, undoErr := git(ctx, "reset", "--quiet", "--merge")
		if undoErr == nil {
			_, undoErr = git(ctx, c.name, "--quit")
		}
		r.logCleanError(ctx, undoErr)
	}
	return stdout, err
}

// invoke runs git once, and returns its standard output.
func (r *Repo) invoke(ctx context.Context, call checkout.Call) (string, execx.Result, error) {
	var stdout strings.Builder
	cmd := exec.Command(r.opts.Git, call.Args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = r.opts.Env, &stdout, call.Stderr
	if call.Stdin != "" {
		cmd.Stdin = strings.NewReader(call.Stdin)
	}
	result, err := r.run(ctx, cmd, call)
	return stdout.String(), result, err
}

func (r *Repo) git(ctx context.Context, args ...string) (string, error) {
	stdout, _, err := r.invoke(ctx, checkout.Call{Args: args})
	return stdout, err
}

// retry repeats try as Options.Retry says, but only after a failure that safe accepts.
// Each try gets a Repo with a new answer of Options.EnvFunc.
func (r *Repo) retry(ctx context.Context, safe func(*Error) bool, try func(context.Context, *Repo) error) error {
	policy := r.opts.Retry
	policy.If = func(err error) bool {
		var failed *Error
		if errors.As(err, &failed) && !safe(failed) {
			return false
		}
		if r.opts.Retry.If != nil {
			return r.opts.Retry.If(err)
		}
		return causeOf(err).Transient()
	}
	attempt := 0
	var last error
	err := policy.Do(ctx, func(ctx context.Context) error {
		if attempt++; attempt > 1 {
			r.log.InfoContext(ctx, "retrying", "dir", r.dir, "cause", last.Error(), "attempt", attempt)
		}
		var asked *Repo
		if asked, last = r.withEnvAsked(ctx); last == nil {
			last = try(ctx, asked)
		}
		return last
	})
	return wrap("", err)
}
