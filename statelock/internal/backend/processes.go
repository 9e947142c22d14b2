package backend

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/tf"
)

const (
	clockTick  = 10 * time.Millisecond // of proctable.Process.Start
	looksAgain = 10
	// commLength is where the kernel cuts a process's name.
	commLength = 15
)

// A Process is the tool, or a provider, at work on a state.
type Process struct {
	PID int
	// Started is never later than the true time.
	Started time.Time
}

// Processes returns the other visible processes that work on the state. They
// are known by their name: terraform's, tofu's, a provider's or that of tool,
// which may be "". Those of other users and PID namespaces are hidden, and
// without Linux's /proc all are, which canSee reports. A process that should be
// visible and cannot be read is an error.
func (b Backend) Processes(tool string) (found []Process, canSee bool, err error) {
	boot := time.Now().Add(-time.Duration(proctable.Now()+1) * clockTick) // which errs on the early side
	var unreadable error
	target := b.Target()
	err = proctable.Walk(func(p proctable.Process) {
		if p.PID == os.Getpid() || !isTool(p, tool) {
			return
		}
		works, err := worksOn(p.PID, target)
		// While a process exits or starts another program, /proc is closed even to its user.
		for look := 0; errors.Is(err, fs.ErrPermission) && look < looksAgain && isOwn(p); look++ {
			time.Sleep(clockTick)
			works, err = worksOn(p.PID, target)
		}
		switch {
		case works:
			found = append(found, Process{PID: p.PID, Started: boot.Add(time.Duration(p.Start) * clockTick)})
		case err != nil && !isHidden(err), errors.Is(err, fs.ErrPermission) && isOwn(p):
			unreadable = err
		}
	})
	if errors.Is(err, errors.ErrUnsupported) {
		return nil, false, nil
	}
	err = errors.Join(err, unreadable)
	return found, err == nil, err
}

// isHidden reports whether a process has ended, is another user's, or is in a
// directory that the tool cannot use either.
func isHidden(err error) bool {
	return errors.Is(err, proctable.ErrGone) || errors.Is(err, syscall.ESRCH) ||
		errors.Is(err, fs.ErrPermission) || errors.Is(err, disk.ErrNotRegular)
}

// isOwn reports whether a process still runs, and as this user.
func isOwn(p proctable.Process) bool {
	status, _ := os.ReadFile(proctable.Path(p.PID, "status")) // it has ended
	return strings.Contains(string(status), fmt.Sprintf("\nUid:\t%d\t", os.Getuid())) && strings.Contains(string(status), "\nVmRSS:")
}

func isTool(p proctable.Process, tool string) bool {
	if p.Comm == "terraform" || p.Comm == "tofu" || p.Comm == "terraform-provider"[:commLength] {
		return true
	}
	base := filepath.Base(tool)
	if !strings.Contains(p.Comm, "terraform") && !strings.Contains(p.Comm, "tofu") && p.Comm != base[:min(len(base), commLength)] {
		return false
	}
	// terraform1.5.7 is the tool; terraform-ls and tofu-controller are not.
	argv, err := proctable.Argv(p.PID)
	return err != nil || slices.ContainsFunc(argv, IsSubcommand)
}

// worksOn goes by the current directory, which -chdir has already changed.
func worksOn(pid int, target Target) (bool, error) {
	cwd, err := proctable.Cwd(pid)
	if err != nil {
		return false, err
	}
	environ, err := proctable.Environ(pid)
	argv, argvErr := proctable.Argv(pid)
	if err := cmp.Or(argvErr, err); err != nil && !errors.Is(err, fs.ErrPermission) { // then the defaults apply
		return false, err
	}
	inv, err := invocationOf(pid, argv, environ)
	if err != nil {
		return false, nil // the tool refuses such options too
	}
	// In one directory, the selected workspace can have changed since it started.
	choosesItsOwn := inv.Getenv("TF_WORKSPACE") != "" || inv.Getenv("TF_DATA_DIR") != ""
	if strings.TrimSuffix(cwd, " (deleted)") == target.Dir && (target.Type == "local" || !target.IsKnown() || !choosesItsOwn) {
		return true, nil
	}
	// An init that migrates uses both, and a saved plan can have been deleted.
	for _, find := range []func(tf.Invocation) (Backend, error){Recorded, Of} {
		theirs, err := find(inv)
		if err != nil || MaySame(target, theirs.Target()) {
			return err == nil, err
		}
	}
	return false, nil
}

// invocationOf undoes -chdir, which the process has already carried out.
func invocationOf(pid int, argv, environ []string) (tf.Invocation, error) {
	args := slices.Clone(argv[min(1, len(argv)):])
	for i, arg := range args {
		if option, _, hasValue := strings.Cut(arg, "="); strings.TrimLeft(option, "-") == "chdir" && option != "chdir" {
			if args[i] = "-chdir=."; !hasValue {
				args = slices.Delete(args, i+1, min(i+2, len(args)))
			}
			break
		}
	}
	return tf.Parse(proctable.Path(pid, "cwd"), args, append([]string{}, environ...))
}

// HasStartedProvider reports whether the process, or one below it, is a command that takes the
// state lock and has a provider running. The tools start none before they have that lock. If
// only is not nil, the command must be on that state.
func HasStartedProvider(pid int, only *Target) bool {
	return slices.ContainsFunc(proctable.Children(pid), func(child int) bool {
		if !isProvider(child) {
			return HasStartedProvider(child, only)
		}
		argv, _ := proctable.Argv(pid) // nothing, if it has ended
		environ, _ := proctable.Environ(pid)
		inv, err := invocationOf(pid, argv, environ)
		if err != nil || !NeedsLock(inv.Subcommand) || !inv.Bool("lock", true) {
			return false
		}
		if only == nil {
			return true
		}
		b, err := Of(inv)
		theirs := b.Target()
		return err == nil && theirs.Dir == only.Dir && SurelySame(theirs, *only)
	})
}

// isProvider looks at the second argument too, which is the program for an interpreter or an emulator.
func isProvider(pid int) bool {
	argv, _ := proctable.Argv(pid) // nothing, if it has ended
	return slices.ContainsFunc(argv[:min(len(argv), 2)], func(arg string) bool {
		return strings.HasPrefix(filepath.Base(arg), "terraform-provider-")
	})
}
