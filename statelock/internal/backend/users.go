package backend

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/tfcli"
)

const (
	clockTick = 10 * time.Millisecond // of proctable.Process.Start
	// commLength is where the kernel cuts a process's name.
	commLength = 15
)

// A User is a process of the tool, or a provider, that works on a state.
type User struct {
	PID int
	// Started is never later than the true time.
	Started time.Time
}

// Users returns the other visible processes that work on the same state as
// inv. They are known by their name: terraform's, tofu's, a provider's or that
// of tool, which may be "". Those of other users and PID namespaces are hidden,
// and without Linux's /proc all are, which canSee reports.
func Users(inv tfcli.Invocation, tool string) (users []User, canSee bool) {
	boot, err := bootTime()
	if err != nil {
		return nil, false
	}
	ours := Of(inv)
	dir, _ := filepath.EvalSymlinks(inv.Dir) // no process is in a missing directory
	err = proctable.Walk(func(p proctable.Process) {
		if p.PID != os.Getpid() && isTool(p.Comm, tool) && worksOn(p.PID, dir, ours) {
			users = append(users, User{PID: p.PID, Started: boot.Add(time.Duration(p.Start) * clockTick)})
		}
	})
	return users, err == nil
}

func isTool(name, tool string) bool {
	if base := filepath.Base(tool); tool != "" && name == base[:min(len(base), commLength)] {
		return true
	}
	isFamily := strings.HasPrefix(name, "terraform") || strings.HasPrefix(name, "tofu") || strings.HasPrefix(name, "opentofu")
	return isFamily && !strings.HasSuffix(name, "-ls") // an editor's language server
}

// worksOn goes by the current directory, which -chdir has already changed.
func worksOn(pid int, dir string, ours Backend) bool {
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
	if strings.TrimSuffix(cwd, " (deleted)") == dir && (ours.Place == "" || !choosesItsOwn) {
		return true
	}
	return ours.Place != "" && Of(theirs) == ours
}
