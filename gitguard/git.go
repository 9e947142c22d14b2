package gitguard

import (
	"context"
	"os/exec"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/gitfail"
)

// Git runs git with args through [Repo.Run] and returns its standard output
// as it is, also after a failure.
//
// It tries again, as Options.Retry allows, only commands that are safe to
// repeat: fetch, clone, ls-remote, checkout, reset, submodule update, gc and
// their like, but never push, pull, commit, merge or a command that it does
// not know. When a fetch fails because branch a has become a/b, it prunes the
// remote's tracking refs first.
func (r *Repo) Git(ctx context.Context, args ...string) (stdout string, err error) {
	c := parseCommand(args)
	if !c.repeatable() {
		return r.git(ctx, "", args...)
	}
	pruned := false
	err = r.retry(ctx, func(ctx context.Context) (err error) {
		stdout, err = r.git(ctx, "", args...)
		if c.name == "fetch" && !pruned && causeOf(err).Remedy == gitfail.Prune {
			pruned, args = true, r.pruneFor(ctx, c)
			stdout, err = r.git(ctx, "", args...)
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
	remotes, _ := r.git(ctx, "", slices.Concat(fetch.global, []string{"remote"})...) // the next fetch reports what is wrong
	names := strings.Fields(remotes)
	if i := slices.IndexFunc(fetch.args, func(arg string) bool { return slices.Contains(names, arg) }); i >= 0 {
		names = fetch.args[i : i+1]
	}
	for _, name := range names {
		_, _ = r.git(ctx, "", slices.Concat(fetch.global, []string{"remote", "prune", "--", name})...) // likewise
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
		subcommand = append(subcommand, "--prune")
	}
	return slices.Concat(fetch.global, subcommand, fetch.args)
}

// An invocation is one run of git, with what Sync may add to it.
type invocation struct {
	args   []string
	stdin  string
	env    []string
	config []string // "key=value"; it wins over the caller's

	// exclusive runs it under the exclusive lease, or not at all: the error is
	// errBusy if any other git is at work.
	exclusive bool
}

// invoke runs git once, and returns its standard output.
func (r *Repo) invoke(ctx context.Context, call invocation) (string, error) {
	var stdout strings.Builder
	cmd := exec.Command(r.opts.Git, call.args...)
	cmd.Env, cmd.Stdout = r.opts.Env, &stdout
	if call.stdin != "" {
		cmd.Stdin = strings.NewReader(call.stdin)
	}
	_, err := r.run(ctx, cmd, call)
	return stdout.String(), err
}

func (r *Repo) git(ctx context.Context, stdin string, args ...string) (string, error) {
	return r.invoke(ctx, invocation{args: args, stdin: stdin})
}

func (r *Repo) retry(ctx context.Context, try func(context.Context) error) error {
	policy := r.opts.Retry
	if policy.If == nil {
		policy.If = isTransient
	}
	attempt := 0
	var last error
	err := policy.Do(ctx, func(ctx context.Context) error {
		if attempt++; attempt > 1 {
			r.log.InfoContext(ctx, "retrying", "dir", r.dir, "cause", last.Error(), "attempt", attempt)
		}
		if ctx, last = r.askEnv(ctx); last == nil {
			last = try(ctx)
		}
		return last
	})
	return wrap("", err)
}

func isTransient(err error) bool { return causeOf(err).Transient() }
