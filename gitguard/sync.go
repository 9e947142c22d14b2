package gitguard

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/failure"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/lockfile"
)

// Sync brings the directory to src and returns the commit, at which HEAD is
// then detached. It makes the directory and the repository if need be, and
// fetches only src.Rev and the tags in its history. Syncs of one repository
// take turns.
//
// It recovers from whatever a crash has left, by the smallest step that will
// do, and never in answer to a network or authentication error. It never
// replaces the git directory.
//
// Without src.Force it loses no edit and no file. Edits that the new commit
// does not touch are carried along. It fails if others are in the way, if a
// rebase or merge is unfinished, or if the directory holds files and no
// repository. What its own interrupted checkout wrote is not an edit.
//
// A failure is an [*Error].
func (r *Repo) Sync(ctx context.Context, src Source) (commit string, err error) {
	commit, err = r.sync(ctx, src)
	var failed *Error
	if errors.As(err, &failed) {
		failed.Stderr = failure.Redact(failed.Stderr, src.URL)
	}
	return commit, wrap("sync", err)
}

func (r *Repo) sync(ctx context.Context, src Source) (commit string, err error) {
	if src, err = src.normalized(); err != nil {
		return "", err
	}
	if _, err := exec.LookPath(r.opts.Git); err != nil {
		return "", &Error{op: "git", Err: err, cause: failure.NoGit}
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	at, err := r.claimDirectory(ctx, src.Force)
	if err != nil {
		return "", err
	}
	turn, err := lockfile.Acquire(ctx, at.lease+".sync", lockfile.Options{
		Purpose: "git sync", OnWait: r.logWait(ctx, "waiting for another sync", at),
	})
	if err != nil {
		return "", err
	}
	defer r.release(ctx, turn)

	s := &syncer{Repo: r, src: src, at: at, top: tree{dir: at.dir, name: ".", Layout: at.Layout}}
	if s.progress, err = loadProgress(at.Git); err != nil {
		return "", err
	}
	err = r.retry(ctx, func(ctx context.Context) (err error) {
		commit, err = s.attempt(ctx)
		return wrap("sync", err)
	})
	return commit, err
}

// A syncer is one call of Sync.
type syncer struct {
	*Repo
	src      Source
	at       site
	top      tree
	progress *progress
	topDone  bool // so a failure is a submodule's

	// What has been tried. Each repair is tried once.
	tried   []failure.Remedy
	reclone bool // the submodules
	suspect bool // git has met a damaged index, ref or object
	refetch bool
}

// A tree is the repository's work tree, or a submodule's.
type tree struct {
	gitdir.Layout
	dir  string
	name string // relative to the top, with slashes
}

func (t tree) checkoutLocks() []string {
	return []string{filepath.Join(t.Git, "index.lock"), filepath.Join(t.Git, "HEAD.lock")}
}

// attempt climbs from one repair to the next for as long as the failure calls for one.
func (s *syncer) attempt(ctx context.Context) (string, error) {
	for {
		commit, err := s.converge(ctx)
		if err == nil {
			return commit, nil
		}
		if ctx.Err() != nil || !s.escalate(ctx, err) {
			return "", err
		}
	}
}

// converge can be cut off at any point, and then run again.
func (s *syncer) converge(ctx context.Context) (string, error) {
	s.topDone = false
	if err := s.cleanAll(ctx); err != nil {
		return "", err
	}
	for _, step := range []func(context.Context, tree) error{s.mend, s.checkWorkTree, s.initialize, s.dropBrokenRefs, s.keepLocalCommits} {
		if err := step(ctx, s.top); err != nil {
			return "", err
		}
	}
	commit, err := s.fetch(ctx)
	if err == nil {
		err = s.restoreObjects(ctx, s.top)
	}
	if err == nil {
		err = s.checkOut(ctx, commit)
	}
	if s.topDone = err == nil; s.topDone && s.src.Submodules {
		err = s.updateSubmodules(ctx, s.top)
	}
	return commit, err
}

// escalate prepares the next repair for err, and reports whether there is one.
func (s *syncer) escalate(ctx context.Context, err error) bool {
	var failed *Error
	if !errors.As(err, &failed) {
		return false
	}
	remedy := failed.cause.Remedy
	again := slices.Contains(s.tried, remedy)
	switch {
	case remedy == failure.Mend && again && !s.topDone && !s.refetch:
		s.refetch = true
	case remedy == failure.Mend && again && s.topDone && !s.reclone && s.src.Force:
		s.reclone = true
	case again:
		return false
	case remedy == failure.Unlock && failed.cleaned:
	case remedy == failure.Prune:
		s.pruneFor(ctx, command{args: []string{"origin"}})
	case remedy == failure.Mend:
		s.suspect = true
	case remedy == failure.Rehash:
		if !s.adoptSHA256(ctx) {
			return false
		}
	default:
		return false
	}
	s.log.DebugContext(ctx, "repairing", "dir", s.dir, "cause", err.Error())
	s.tried = append(s.tried, remedy)
	return true
}

// cleanAll walks the whole repository, which a fetch is about to do anyway.
// That also finds what blocks nothing: dead packs, and maintenance locks.
func (s *syncer) cleanAll(ctx context.Context) error {
	if _, err := s.at.runs(); err != nil {
		return err
	}
	_, err := s.clean(ctx, s.at, outlastLinger)
	if ctx.Err() == nil {
		s.logCleanError(ctx, err)
	}
	return ctx.Err()
}

// in runs git once in a tree, and returns its output without the last newline.
func (s *syncer) in(ctx context.Context, t tree, args ...string) (string, error) {
	out, err := s.feed(ctx, t, "", args...)
	return strings.TrimSuffix(out, "\n"), err
}

func (s *syncer) feed(ctx context.Context, t tree, stdin string, args ...string) (string, error) {
	if t.dir != s.top.dir { // from a broken submodule, git would walk up to its parent
		args = append([]string{"-C", t.dir, "--git-dir", t.Git, "--work-tree", t.dir}, args...)
	}
	return s.git(ctx, stdin, args...)
}

// commitOf returns the commit that rev names, or "".
func (s *syncer) commitOf(ctx context.Context, t tree, rev string) (string, error) {
	commit, err := s.in(ctx, t, "rev-parse", "--quiet", "--verify", rev+"^{commit}")
	if exitStatus(err) == 1 {
		return "", nil
	}
	return commit, err
}

// splitZ splits the output of a command that was given -z.
func splitZ(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}
