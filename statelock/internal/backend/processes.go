package backend

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/tfcli"
)

var subcommands = strings.Fields(`apply console destroy fmt force-unlock get graph import init login logout metadata
	modules output plan providers query refresh show state taint test untaint validate version workspace`)

// IsSubcommand reports whether word is one of the tool's subcommands.
func IsSubcommand(word string) bool { return slices.Contains(subcommands, word) }

const (
	clockTick = 10 * time.Millisecond // of proctable.Process.Start
	// commLength is where the kernel cuts a process's name.
	commLength = 15
)

// A Process is the tool, or a provider, at work on a state.
type Process struct {
	PID int
	// Started is never later than the true time.
	Started time.Time
}

// Processes returns the other visible processes that work on the same state as
// inv. They are known by their name: terraform's, tofu's, a provider's or that
// of tool, which may be "". Those of other users and PID namespaces are hidden,
// and without Linux's /proc all are, which canSee reports.
func Processes(inv tfcli.Invocation, tool string) (found []Process, canSee bool) {
	boot, err := bootTime()
	if err != nil {
		return nil, false
	}
	ours := workplace{Backend: Of(inv), clusters: clusters(inv)}
	ours.dir, _ = filepath.EvalSymlinks(inv.Dir) // no process is in a missing directory
	err = proctable.Walk(func(p proctable.Process) {
		if p.PID != os.Getpid() && isTool(p, tool) && ours.hasWorker(p.PID) {
			found = append(found, Process{PID: p.PID, Started: boot.Add(time.Duration(p.Start) * clockTick)})
		}
	})
	return found, err == nil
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

// A workplace is a state, and the directory in which this run works on it.
type workplace struct {
	Backend
	clusters []string
	dir      string
}

// hasWorker goes by the current directory, which -chdir has already changed.
func (ours workplace) hasWorker(pid int) bool {
	cwd, err := proctable.Cwd(pid)
	if err != nil {
		return false // a zombie, or another user's
	}
	environ, _ := proctable.Environ(pid) // without it, the defaults apply
	theirs, err := tfcli.Parse(proctable.Path(pid, "cwd"), nil, append([]string{}, environ...))
	if err != nil {
		return false
	}
	// In one directory, the selected workspace can have changed since it started.
	choosesItsOwn := theirs.Getenv("TF_WORKSPACE") != "" || theirs.Getenv("TF_DATA_DIR") != ""
	if strings.TrimSuffix(cwd, " (deleted)") == ours.dir && (ours.Place == "" || !choosesItsOwn) {
		return true
	}
	return ours.Place != "" && Of(theirs) == ours.Backend && mayOverlap(ours.clusters, clusters(theirs))
}
