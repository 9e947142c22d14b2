package gitguard

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
)

// A command is a git command line, split at its subcommand.
type command struct {
	global []string // options before the subcommand
	name   string   // "" if there is none, or the program is not git
	args   []string
}

func parseCommand(args []string) command {
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; {
		case slices.Contains([]string{"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source"}, arg):
			i++
		case strings.HasPrefix(arg, "-"):
		case len(arg) <= 24 && strings.Trim(arg, "abcdefghijklmnopqrstuvwxyz-") == "":
			return command{global: args[:i:i], name: arg, args: args[i+1:]}
		default:
			return command{} // not shaped like a subcommand, so not fit for a message
		}
	}
	return command{}
}

func (r *Repo) isGit(program string) bool {
	return program == r.opts.Git || strings.TrimSuffix(filepath.Base(program), ".exe") == "git"
}

func commandName(subcommand string) string {
	if subcommand == "" {
		return "git command"
	}
	return "git " + subcommand
}

// operand returns the first argument that is not an option.
func (c command) operand() string {
	if i := slices.IndexFunc(c.args, func(arg string) bool { return !strings.HasPrefix(arg, "-") }); i >= 0 {
		return c.args[i]
	}
	return ""
}

func (c command) creates() bool { return c.name == "init" || c.name == "clone" }

// queries reports whether the command takes no lock and runs no hook.
func (c command) queries() bool {
	switch c.name {
	case "rev-parse", "rev-list", "merge-base", "show-ref", "for-each-ref", "ls-tree", "ls-files", "ls-remote",
		"diff-tree", "diff-index", "diff-files", "cat-file", "count-objects", "fsck", "status", "check-attr", "check-ref-format", "version",
		"log", "show", "archive", "grep", "blame":
		return true
	case "hash-object":
		return !c.hasOption("-w")
	case "symbolic-ref": // with one operand
		return c.operand() != "" && c.operand() == c.args[len(c.args)-1] && !c.hasOption("-d", "--delete")
	case "config":
		return c.hasOption("--list", "-l", "--get", "--get-all", "--get-regexp")
	}
	return false
}

// downloads reports whether the command only reads from a remote, so that it
// can be cut off anywhere and run again.
func (c command) downloads() bool {
	switch c.name {
	case "fetch", "clone", "ls-remote":
		return true
	case "remote":
		return c.operand() == "update" || c.operand() == "prune"
	case "submodule":
		return c.operand() == "update" && !c.hasOption("--merge", "--rebase")
	}
	return false
}

// mayDownload adds the commands that write files, which Git LFS or a partial
// clone may have to fetch first.
func (c command) mayDownload() bool {
	return c.downloads() || slices.Contains([]string{
		"checkout", "checkout-index", "switch", "reset", "restore", "read-tree", "sparse-checkout", "merge", "merge-tree", "pull",
	}, c.name)
}

// writesFiles reports a command that can leave the work tree half-written.
func (c command) writesFiles() bool {
	if c.name == "stash" || c.name == "bisect" {
		return !slices.Contains(strings.Fields("list show drop clear create store log terms visualize view"), c.operand())
	}
	return slices.Contains(strings.Fields(`checkout checkout-index switch reset restore read-tree sparse-checkout merge pull rebase
		cherry-pick revert submodule clone`), c.name)
}

// writesAnyFile reports one that is not confined to the files in which HEAD and its operands differ.
func (c command) writesAnyFile() bool {
	restoresPaths := c.name == "checkout" && c.hasOption(".", "--") || c.name == "restore"
	return restoresPaths || slices.Contains([]string{"reset", "sparse-checkout", "stash", "bisect"}, c.name) || c.hasOption("-f", "--force")
}

// revisions returns the operands that may name what the command checks out. None can be a URL, with its password.
func (c command) revisions() (revs []string) {
	for _, arg := range c.args {
		if arg = strings.TrimPrefix(arg, "--source="); arg == "--" {
			break
		} else if arg == "-" {
			revs = append(revs, "@{-1}")
		} else if !strings.HasPrefix(arg, "-") && !strings.ContainsAny(arg, ": ") && len(revs) < 8 {
			if _, last, isRange := strings.Cut(arg, ".."); isRange {
				arg = strings.TrimPrefix(last, ".")
			}
			revs = append(revs, arg, "origin/"+arg)
		}
	}
	switch {
	case c.name == "stash" && (c.operand() == "pop" || c.operand() == "apply"):
		stash := "refs/stash"
		for _, arg := range c.args[1:] {
			if gitdir.IsObjectID(arg) || strings.Contains(arg, "stash@") {
				stash = arg
			} else if strings.Trim(arg, "0123456789") == "" {
				stash = "stash@{" + arg + "}"
			}
		}
		return []string{stash, stash + "^3"} // that parent has the untracked files
	case c.name == "revert":
		for _, rev := range revs {
			revs = append(revs, rev+"^")
		}
	case c.name == "pull":
		return []string{"FETCH_HEAD"}
	case c.name == "bisect":
		return append(revs, "BISECT_EXPECTED_REV")
	case c.name == "rebase": // which writes the branch's own commits again
		return append(revs, "@{upstream}", "ORIG_HEAD")
	case len(revs) == 0 && c.name == "merge":
		return []string{"@{upstream}"}
	}
	return revs
}

// repeatable reports whether running the command again, after it gave up
// part-way, does what one run would have done.
func (c command) repeatable() bool {
	switch c.name {
	case "checkout", "switch":
		return !c.hasOption("-b", "-c", "--create", "--orphan", "-t", "--track", "-m", "--merge")
	case "reset", "restore", "clean", "add", "read-tree", "config", "sparse-checkout",
		"gc", "maintenance", "pack-refs", "repack", "prune":
		return true
	case "remote":
		return c.operand() == "set-url" || c.downloads()
	case "submodule":
		return c.operand() == "sync" || c.operand() == "init" || c.downloads()
	}
	return c.downloads()
}

// startsFromHead reports whether the command moves HEAD or a branch to a place
// that is named relative to them, so that a second run would go further.
func (c command) startsFromHead() bool {
	return slices.Contains([]string{"checkout", "switch", "reset"}, c.name) && slices.ContainsFunc(c.args, func(arg string) bool {
		return arg == "-" || arg == "ORIG_HEAD" || strings.ContainsAny(arg, "~^") || strings.Contains(arg, "@{")
	})
}

// startsMerge reports whether the command begins a merge, or its like, that
// stays in progress if it is stopped.
func (c command) startsMerge() bool {
	return slices.Contains([]string{"merge", "cherry-pick", "revert"}, c.name) && !c.hasOption("--continue", "--abort", "--quit", "--skip")
}

func (c command) hasOption(options ...string) bool {
	return slices.ContainsFunc(c.args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains(options, name)
	})
}
