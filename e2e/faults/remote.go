package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A remote is the name of a repository that no fault strikes.
type remote string

func (r remote) dir(s site) string { return s.safe(string(r)) }
func (r remote) url(s site) string { return "file://" + r.dir(s) }

// publish commits exactly these files on top of the last commit, as a new branch.
func (r remote) publish(s site, branch string, files tree) {
	dir := r.dir(s)
	if absent(dir) == nil {
		git(s.safe(), "init", dir)
	}
	git(dir, "checkout", "-b", branch)
	for _, entry := range must(os.ReadDir(dir)) {
		if entry.Name() != ".git" {
			mustDo(os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	files.write(dir)
	git(dir, "add", "--all")
	git(dir, "commit", "--message", branch)
}

// link adds to the last commit a submodule at path, at that branch of another remote.
func (r remote) link(s site, path string, other remote, branch string) {
	git(r.dir(s), "update-index", "--add", "--cacheinfo", fmt.Sprintf("160000,%s,%s", other.commit(s, branch), path))
	git(r.dir(s), "commit", "--amend", "--no-edit")
}

// commit returns where a branch is.
func (r remote) commit(s site, branch string) string {
	return strings.TrimSpace(string(must(os.ReadFile(filepath.Join(r.dir(s), ".git/refs/heads", branch)))))
}

// git runs a command of the rig's own.
func git(dir string, args ...string) string { return must(run(dir, "git", args...)) }
