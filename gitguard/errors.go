package gitguard

import (
	"github.com/procsafe/procsafe/internal/disk"

	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// Causes that an [*Error] can match with [errors.Is].
var (
	// ErrAuth means that the remote refused the credentials, or needs some.
	// Many servers answer for a private repository as for a missing one.
	ErrAuth = errors.New("authentication failed")

	// ErrNoRevision means that there is no such branch, tag, ref or commit.
	ErrNoRevision = errors.New("no such revision")

	// ErrLocalChanges means that edits or untracked files are in the way.
	ErrLocalChanges = errors.New("local changes are in the way")

	// ErrConflict means that a merge has conflicts.
	ErrConflict = errors.New("merge conflict")
)

// An Error is a failed command or Sync.
type Error struct {
	// Stderr is the head and tail of git's error output, with the credentials
	// of URLs masked. A remote can put any text in it. For a Sync's [ErrConflict]
	// or [ErrLocalChanges], it names the files, one on a line.
	Stderr string
	// Err is what execx returned, such as an *exec.ExitError, or what kept
	// git from running.
	Err error

	op      string // "git fetch", or a step of this package
	cause   gitfail.Cause
	cleaned bool // locks were removed after the failure
}

// Error names the subcommand and the cause, in one line. It holds no
// arguments, no output of git and no credentials.
func (e *Error) Error() string {
	op := e.op
	if op == "" {
		op = "git"
	}
	var exit *exec.ExitError
	switch {
	case e.Err == nil:
		return op + " failed"
	case e.cause.Text == "" || errors.Is(e.Err, e.cause):
		return op + ": " + oneLine(e.Err)
	case errors.As(e.Err, &exit) || strings.HasPrefix(op, "gitguard"):
		return fmt.Sprintf("%s: %s (%s)", op, e.cause.Text, oneLine(e.Err))
	}
	return op + ": " + e.cause.Text
}

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// Is reports whether target is the one of [ErrAuth], [ErrNoRevision],
// [ErrLocalChanges] and [ErrConflict] that stands for the cause.
func (e *Error) Is(target error) bool {
	switch e.cause {
	case gitfail.Auth:
		return target == ErrAuth
	case gitfail.UnknownRevision, gitfail.UnknownName:
		return target == ErrNoRevision
	case gitfail.LocalChanges:
		return target == ErrLocalChanges
	case gitfail.Conflict:
		return target == ErrConflict
	}
	return false
}

// Transient reports whether the cause may pass by itself: a lock in the way,
// or a transfer that failed or timed out for no reason known to be permanent.
// A Retry.If that adds rules of its own can fall back on it.
func (e *Error) Transient() bool { return e.cause.Transient() }

func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }

// wrap gives an error of this package's own steps the form of the others.
func wrap(step string, err error) error {
	var wrapped *Error
	var fromGit gitError
	if errors.As(err, &fromGit) {
		return fromGit.failed
	}
	if err == nil || errors.As(err, &wrapped) {
		return err
	}
	wrapped = &Error{op: strings.TrimSpace("gitguard " + step), Err: err}
	var conflict checkout.Conflict
	var inTheWay checkout.InTheWay
	if errors.As(err, &conflict) || errors.As(err, &inTheWay) {
		wrapped.Stderr = strings.Join(append(conflict.Paths, inTheWay.Paths...), "\n") + "\n"
	}
	switch {
	case errors.As(err, &wrapped.cause): // the step has named it
	case disk.IsUnwritable(err):
		wrapped.cause = gitfail.Unwritable
	case disk.IsFull(err):
		wrapped.cause = gitfail.DiskFull
	case errors.Is(err, errBusy):
		wrapped.cause = gitfail.Cause{Remedy: gitfail.Retry, External: true}
	}
	return wrapped
}

func causeOf(err error) gitfail.Cause {
	var failed *Error
	if errors.As(err, &failed) {
		return failed.cause
	}
	return gitfail.Cause{}
}

// blame names a lock that was kept, so that the error says what to do.
func (e *Error) blame(kept []Lock) {
	// The output only chooses among locks that the walk has found.
	named := slices.DeleteFunc(slices.Clone(kept), func(lock Lock) bool {
		return !strings.Contains(e.Stderr, "/"+filepath.Base(lock.Path))
	})
	if lock, found := firstBlocking(append(named, kept...)); found {
		e.cause.Text += "; " + describeKept(lock)
	}
}

// firstBlocking skips temporary packs and objects, which are in nobody's way.
func firstBlocking(locks []Lock) (Lock, bool) {
	for _, lock := range locks {
		if gitdir.HasLockName(lock.Path) {
			return lock, true
		}
	}
	return Lock{}, false
}

func describeKept(lock Lock) string {
	return fmt.Sprintf("kept %q as %v: %s", lock.Path, lock.Verdict, lock.Reason)
}
