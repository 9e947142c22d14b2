package checkout

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// A Mode says what a Sync may destroy.
type Mode int

// The modes, each of which allows more than the one before.
const (
	Keep    Mode = iota // nothing that a person made
	Discard             // edits of tracked files
	Force               // untracked and ignored files too
)

// String returns "keep", "discard" or "force".
func (m Mode) String() string {
	return [...]string{Keep: "keep", Discard: "discard", Force: "force"}[m]
}

// A Repair is a kind of repair, as package trace names it.
type Repair string

// The kinds.
const (
	StaleLock   Repair = "lock"
	DamagedFile Repair = "file"
	Rebuild     Repair = "rebuild"
)

// A Call is one run of git.
type Call struct {
	Args   []string
	Stdin  string
	Stderr io.Writer // or nil
	Env    []string
	Config []string // "key=value"; it wins over the user's

	// Exclusive runs it only if no other git is at work, and keeps others out.
	Exclusive bool

	// OfSync is set for a Sync's own, which has its own logins and records. Unleased is for a query that only
	// asks the remote, and so needs to write nothing.
	OfSync, Unleased bool
}

// A Guard runs git under the repository's lease, and removes stale locks.
type Guard interface {
	// Git returns the standard output. Its error wraps a [gitfail.Cause].
	Git(ctx context.Context, call Call) (string, error)

	// Alone calls repair while no git is at work, and no lock remains at or below the paths.
	Alone(ctx context.Context, paths []string, repair func() error) error

	// AwaitCheckouts returns once no git is writing the work tree of a git directory.
	AwaitCheckouts(ctx context.Context, gitDir string) error

	// NoteRepair is told of each repair that was made.
	NoteRepair(ctx context.Context, kind Repair)
	// HasRuns reports whether other commands may be running.
	HasRuns() bool
}

// A Tree is a work tree with its repository: the top one, or a submodule.
type Tree struct {
	gitdir.Layout
	Dir  string
	Name string // relative to the top, with slashes; "." for the top itself
	Mode Mode

	WithSubmodules bool

	Guard    Guard
	Progress *Progress
	Log      *slog.Logger

	// Lease begins the names of the lease's files, which no step may remove.
	Lease string

	// Env is the caller's environment, as git gets it.
	Env []string
	// Logins are for the hosts of the Sync's URLs. The first for a host counts.
	Logins []Login

	// [Open] sets these.
	record *record
	config settings // all that git would use
	style  style

	// explicit names the directories to git, which would otherwise walk up from
	// a broken repository to the one around it. The top has a ceiling instead,
	// under which git still checks who owns the repository.
	explicit bool
}

// ownSettings hold for every command of a Sync, whatever the user's config says.
var ownSettings = []string{
	// Maintenance and submodules are steps of their own.
	"maintenance.auto=false", "submodule.recurse=false", "fetch.recurseSubmodules=false",
	// These would let a job change what a commit or an edit is.
	"core.useReplaceRefs=false", "core.ignoreStat=false", "core.trustctime=true", "core.checkStat=default",
	"sparse.expectFilesOutsideOfPatterns=true",
	// Only git can read the other forms of the index.
	"core.splitIndex=false", "index.sparse=false",
	// A fetch of one revision would delete a person's tags.
	"fetch.prune=false", "fetch.pruneTags=false", "remote.origin.prune=false", "remote.origin.pruneTags=false",
}

func (t Tree) isSubmodule() bool { return t.Name != "." }

// below returns the submodule at a path, with no record.
func (t Tree) below(place string, layout gitdir.Layout) Tree {
	t.Layout, t.Dir, t.Name, t.explicit, t.record = layout, filepath.Join(t.Dir, place), path.Join(t.Name, place), true, &record{}
	return t
}

// run runs git in the tree.
func (t Tree) run(ctx context.Context, call Call) (string, error) {
	if t.explicit {
		call.Args = append([]string{"-C", t.Dir, "--git-dir", t.Git, "--work-tree", t.Dir}, call.Args...)
	}
	return t.runAnywhere(ctx, call)
}

func (t Tree) runAnywhere(ctx context.Context, call Call) (string, error) {
	if t.isSubmodule() { // the remote chose its URL, so git's stricter rules on protocols hold
		call.Env = append(slices.Clip(call.Env), "GIT_PROTOCOL_FROM_USER=0")
	}
	call.Config, call.Env = slices.Concat(ownSettings, call.Config), append(slices.Clip(call.Env), "GIT_COMMITTER_NAME="+ownName)
	return t.Guard.Git(ctx, WithLogins(call, t.Logins...))
}

// git returns the output without its last newline.
func (t Tree) git(ctx context.Context, args ...string) (string, error) {
	out, err := t.run(ctx, Call{Args: args})
	return strings.TrimSuffix(out, "\n"), err
}

func (t Tree) feed(ctx context.Context, stdin string, args ...string) (string, error) {
	return t.run(ctx, Call{Args: args, Stdin: stdin})
}

// commitOf returns the commit that rev names, or "".
func (t Tree) commitOf(ctx context.Context, rev string) (string, error) {
	commit, err := t.git(ctx, "rev-parse", "--quiet", "--verify", rev+"^{commit}")
	if ExitStatus(err) == 1 && !CauseOf(err).External {
		return "", nil
	}
	return commit, err
}

// discard removes path, which lies below top, with all that it holds.
func (t Tree) discard(ctx context.Context, top, path, reason string) error {
	if present, err := disk.Present(path); !present {
		return err
	}
	err := disk.RemoveBelow(top, path, (*os.Root).RemoveAll)
	if err == nil {
		t.logRepair(ctx, path, reason)
	}
	return err
}

func (t Tree) rewrite(ctx context.Context, path, line, reason string) error {
	err := disk.Replace(path, []byte(line+"\n"), 0o666)
	if err == nil {
		t.logRepair(ctx, path, reason)
	}
	return err
}

func (t Tree) logRepair(ctx context.Context, path, reason string) {
	t.Guard.NoteRepair(ctx, DamagedFile)
	t.Log.InfoContext(ctx, "repaired the repository", "path", path, "reason", reason)
}

// CauseOf returns why a step failed, or the zero Cause.
func CauseOf(err error) (cause gitfail.Cause) {
	_ = errors.As(err, &cause)
	return cause
}

// ExitStatus returns the status with which git ended by itself, or -1.
func ExitStatus(err error) int {
	var exit *exec.ExitError
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || !errors.As(err, &exit) {
		return -1
	}
	return exit.ExitCode()
}

// saidNo reports whether git ran and failed for a reason that lies in the
// repository. Any other failure says nothing about it.
func saidNo(err error) bool { return ExitStatus(err) > 0 && !CauseOf(err).External }

// splitZ splits the output of a command that was given -z.
func splitZ(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// refusal is an error that neither another attempt nor a repair would change.
func refusal(text string) error { return gitfail.Cause{Text: text, External: true} }
