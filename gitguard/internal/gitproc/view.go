package gitproc

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/proctable"
)

const (
	deleted          = " (deleted)"
	credentialDaemon = "credential-cache--daemon"
)

// A view is what can be read of one git.
type view struct {
	argv, env []string
	cwd       string
	root      string // its root directory, if that may differ from ours
}

// inspect returns what it could read, even with an error.
func inspect(pid int) (view, error) {
	argv, argvErr := proctable.Argv(pid)
	env, envErr := proctable.Environ(pid)
	cwd, cwdErr := proctable.Cwd(pid)
	v := view{argv: argv, env: env, cwd: strings.TrimSuffix(cwd, deleted)}
	theirs, _ := os.Readlink(proctable.Path(pid, "ns/mnt")) // unreadable: so is its root
	if ours, _ := os.Readlink("/proc/self/ns/mnt"); theirs != "" && theirs != ours {
		v.root = proctable.Path(pid, "root")
	}
	return v, errors.Join(argvErr, envErr, cwdErr)
}

// isDaemon reports the gits that stay for hours and take no lock.
func (v view) isDaemon() bool { return v.runs(credentialDaemon) || v.runs("fsmonitor--daemon") }

func (v view) runs(subcommand string) bool {
	return len(v.argv) > 1 && (v.argv[1] == subcommand || filepath.Base(v.argv[0]) == "git-"+subcommand)
}

// uses reports whether any path that the git has been given lies in repo.
func (v view) uses(repo gitdir.Layout) bool {
	return slices.ContainsFunc(v.paths(), func(path string) bool {
		return belongsTo(repo, disk.RealPath(path)) || v.root != "" && mountedAt(repo, v.root, path)
	})
}

// paths returns the absolute paths that can lead the git to a repository.
func (v view) paths() []string {
	var paths []string
	add := func(path string, bases ...string) {
		if filepath.IsAbs(path) {
			paths = append(paths, path)
			return
		}
		for _, base := range bases {
			// Not Join: ".." after a symbolic link is not lexical.
			if joined := base + "/" + path; path != "" && filepath.IsAbs(base) && disk.Exists(v.root+joined) {
				paths = append(paths, joined)
			}
		}
	}
	add(v.cwd)
	// Git moves to the top of its work tree, and PWD remembers from where.
	started := cmdutil.Getenv(v.env, "PWD")
	for _, name := range []string{"GIT_DIR", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_CONFIG"} {
		add(cmdutil.Getenv(v.env, name), v.cwd, started)
	}
	for i := 1; i < len(v.argv); i++ {
		option, value, joined := strings.Cut(v.argv[i], "=")
		if !joined || !strings.HasPrefix(option, "--") {
			option, value = v.argv[i-1], v.argv[i]
		}
		switch {
		case option == "--git-dir":
			add(value, v.cwd, started)
		case option == "-C" && !filepath.IsAbs(value): // its effect is the cwd
		default:
			add(value, v.cwd)
		}
		if slices.Contains(v.argv[:i], "clone") { // without a target it takes the URL's last part
			name := strings.TrimSuffix(filepath.Base(strings.TrimSuffix(strings.ReplaceAll(value, ":", "/"), "/.git")), ".git")
			add(name, v.cwd)
			add(name+".git", v.cwd)
		}
	}
	return paths
}

// belongsTo reports whether a git at path would use repo, one of its linked
// work trees or one of its submodules. A repository nested in a work tree,
// such as a Terraform module, is another repository.
func belongsTo(repo gitdir.Layout, path string) bool {
	if disk.Within(repo.Common, path) || disk.Within(repo.Git, path) {
		return true
	}
	if top := filepath.Dir(repo.Git); !repo.Complete() && disk.Within(top, path) {
		return true // it may be the git that is making the repository
	}
	found, ok := gitdir.Enclosing(path)
	return ok && disk.Within(repo.Common, disk.RealPath(found.Common))
}

// mountedAt reports whether path, as a git in another mount namespace names
// it, lies in repo. Names mean nothing across namespaces, so it compares files.
func mountedAt(repo gitdir.Layout, root, path string) bool {
	common, err := os.Stat(repo.Common)
	if err != nil {
		return false
	}
	for path = filepath.Clean(path); ; path = filepath.Dir(path) {
		for _, candidate := range []string{root + path, root + path + "/.git"} {
			if info, err := os.Stat(candidate); err == nil && os.SameFile(info, common) {
				return true
			}
		}
		if path == filepath.Dir(path) {
			return false
		}
	}
}
