// Package gitproc finds the gits that may be using a repository. Open
// descriptors cannot tell: a live git has none on most of its locks.
package gitproc

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/proctable"
)

// AnyUser stands for an owner that is not known.
const AnyUser = -1

// A Git is a running git that may be using the repository.
type Git struct {
	PID int
	// Opaque means that only its arguments can be read, and that they do not
	// name the repository. It counts for the files of User alone.
	Opaque bool
	User   int

	Args []string // without the program
	Run  string   // its RunVariable
}

// RunVariable names, in the environment of a guarded command, its lease record.
const RunVariable = "PROCSAFE_GIT_RUN"

func (g Git) String() string {
	if g.Opaque {
		return fmt.Sprintf("git process %d belongs to the lock's owner, cannot be inspected, and may be using the repository", g.PID)
	}
	return fmt.Sprintf("git process %d is using the repository", g.PID)
}

// A Snapshot is one look at the process table.
type Snapshot struct {
	Gits       []Git
	Visibility proctable.Visibility
	Self       int // the user who looked

	// Err is a failure to read a table that is there. Any git may have been missed.
	Err error
}

// MayHold returns a git that may hold a lock file with that owner.
func (s Snapshot) MayHold(owner int) (Git, bool) {
	for _, git := range s.Gits {
		if !git.Opaque || git.User == owner || git.User == AnyUser || owner == AnyUser {
			return git, true
		}
	}
	return Git{}, false
}

// BlindTo says why a git of that user could have been missed, or returns "".
func (s Snapshot) BlindTo(owner int) string {
	switch {
	case s.Visibility == proctable.Complete:
	case s.Visibility != proctable.Hidden:
		return "other processes cannot be seen from here"
	case owner != s.Self && s.Self != 0:
		return "hidepid hides the processes of the lock's owner"
	}
	return ""
}

// Find looks for the gits that may be using the repository. A process whose
// program is named like program counts as a git too.
func Find(repo gitdir.Layout, program string) Snapshot {
	snapshot := Snapshot{Visibility: proctable.Check(), Self: os.Geteuid()}
	err := proctable.Walk(func(p proctable.Process) {
		if p.Dead() || p.PID == os.Getpid() || !isGit(p, filepath.Base(program)) {
			return
		}
		if git, mayUse := examine(p.PID, repo); mayUse {
			snapshot.Gits = append(snapshot.Gits, git)
		}
	})
	if err != nil {
		snapshot.Visibility = proctable.Missing
	}
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		snapshot.Err = fmt.Errorf("reading the process table: %w", err)
	} else if snapshot.Visibility == proctable.Unreadable {
		snapshot.Err = errors.New(snapshot.Visibility.String())
	}
	return snapshot
}

// examine looks twice at a git that refuses inspection: while a process exits
// or starts another program, /proc closes its entries even to its own user.
func examine(pid int, repo gitdir.Layout) (git Git, mayUse bool) {
	for range 2 {
		view, err := inspect(pid)
		switch {
		case errors.Is(err, proctable.ErrGone) || view.isDaemon():
			return Git{}, false
		case view.uses(repo):
			return Git{PID: pid, Args: view.argv[min(1, len(view.argv)):], Run: cmdutil.Getenv(view.env, RunVariable)}, true
		case err == nil:
			return Git{}, false
		}
		git = Git{PID: pid, Opaque: true, User: userOf(pid)}
		if argv, err := proctable.Argv(pid); errors.Is(err, proctable.ErrGone) || err == nil && len(argv) == 0 {
			return Git{}, false // it has given up its memory, and is done with its locks
		}
	}
	return git, true
}

// isGit accepts git under its dashed names too, but not git-sync and the like.
func isGit(p proctable.Process, program string) bool {
	const commLength = 15
	if p.Comm == "git" || p.Comm == program[:min(len(program), commLength)] {
		return true
	}
	if !strings.HasPrefix(p.Comm, "git") {
		return false
	}
	exe, _ := proctable.Exe(p.PID) // another user's cannot be read
	isPartOfGit := strings.TrimSuffix(filepath.Base(exe), deleted) == "git" || filepath.Base(filepath.Dir(exe)) == "git-core"
	return isPartOfGit || p.Comm == "git-receive-pac"
}

// userOf returns the user who owns the files that a process makes.
func userOf(pid int) int {
	status, _ := os.ReadFile(proctable.Path(pid, "status")) // unreadable: any user
	for line := range strings.Lines(string(status)) {
		if fields := strings.Fields(line); len(fields) == 5 && fields[0] == "Uid:" {
			if user, err := strconv.Atoi(fields[4]); err == nil {
				return user
			}
		}
	}
	return AnyUser
}

// StopCredentialDaemons ends each git credential cache that has inherited the
// lease, and returns their pids. Such a daemon never lets go, and having the
// lease shows that one of this package's commands started it.
func StopCredentialDaemons(lease string) []int {
	var stopped []int
	_ = proctable.Walk(func(p proctable.Process) { // where none can be seen, none is stopped
		if !strings.HasPrefix(p.Comm, "git") {
			return
		}
		if argv, _ := proctable.Argv(p.PID); !(view{argv: argv}).runs(credentialDaemon) || !hasOpen(p.PID, lease) {
			return
		}
		process, err := os.FindProcess(p.PID) // pins the process, where the kernel can
		if err != nil {
			return
		}
		defer func() { _ = process.Release() }()
		if _, same := p.Reread(); same && process.Signal(syscall.SIGTERM) == nil {
			stopped = append(stopped, p.PID)
		}
	})
	return stopped
}

// OnlyDaemonsHave reports whether the lease record of that name is open in one of
// git's daemons that take no lock, and in no other process that can be seen. It looks
// twice, since a job that detaches moves to a new pid, which one look can miss.
func OnlyDaemonsHave(record string) bool {
	daemons, others := 0, 0
	look := func(p proctable.Process) {
		link, err := findOpen(p.PID, func(name string) bool { return filepath.Base(strings.TrimSuffix(name, deleted)) == record })
		has := link != ""
		if !has && (!errors.Is(err, fs.ErrPermission) || p.Dead() || !isGit(p, "git")) {
			return
		}
		argv, _ := proctable.Argv(p.PID) // unreadable: not known to be a daemon
		switch {
		case has && (view{argv: argv}).isDaemon():
			daemons++
		case has && p.Forked && p.PPID == os.Getpid(): // another goroutine's child, before its exec
		default:
			others++
		}
	}
	return errors.Join(proctable.Walk(look), proctable.Walk(look)) == nil && daemons > 0 && others == 0
}

// OpenedBy returns a visible process that has the file open, or 0.
func OpenedBy(path string) (pid int) {
	_ = proctable.Walk(func(p proctable.Process) { // [Find] reports a table that cannot be read
		if pid == 0 && hasOpen(p.PID, path) {
			pid = p.PID
		}
	})
	return pid
}

// findOpen returns a process's descriptor, as a link, whose file has a name that is accepted, or "".
func findOpen(pid int, accept func(name string) bool) (string, error) {
	descriptors, err := os.ReadDir(proctable.Path(pid, "fd"))
	for _, descriptor := range descriptors {
		link := proctable.Path(pid, "fd/"+descriptor.Name())
		if target, err := os.Readlink(link); err == nil && accept(target) {
			return link, nil
		}
	}
	return "", err
}

// hasOpen compares the files too: in another container, the same path can name another's lease.
func hasOpen(pid int, path string) bool {
	link, _ := findOpen(pid, func(name string) bool { return name == path }) // unreadable: not ours to stop
	open, openErr := os.Stat(link)
	file, err := os.Stat(path)
	return openErr == nil && err == nil && os.SameFile(open, file)
}
