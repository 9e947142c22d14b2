package moduledir

import (
	"github.com/procsafe/procsafe/internal/disk"

	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/internal/gitmirror"
)

var (
	errUnwritten = errors.New("git could not write all of its files: make room on the disk, and run init again")
	errUnproven  = errors.New("the checkout is not known to be whole")
)

// compareWithIndex returns errUnwritten if git could not write a file of the checkouts, as on
// a full disk. git checkout then exits 0, and only the index tells: it has no time for that
// file. With sizes, a file that is empty must have been so when git wrote it. Other
// changes are people's.
func (d dataDir) compareWithIndex(ctx context.Context, checkouts []string, sizes bool) (unproven error) {
	git := LocalGit(d.inv.Env)
	if git == nil {
		return errUnproven
	}
	for _, dir := range checkouts {
		out, err := git(ctx, "", "--git-dir", filepath.Join(dir, ".git"), "-c", "core.fsmonitor=false",
			"ls-files", "-t", "--stage", "--debug")
		if err != nil || out == "" {
			unproven = errUnproven // an archive can hold anything by that name
		}
		var name string // of the entry, if it is a file or a link
		for line := range strings.Lines(out) {
			var size uint32
			if !strings.HasPrefix(line, " ") {
				name = fileName(line)
			} else if name != "" && strings.TrimSpace(line) == "mtime: 0:0" {
				return errUnwritten
			} else if _, err := fmt.Sscanf(line, " size: %d", &size); sizes && name != "" && err == nil {
				if info, err := os.Lstat(filepath.Join(dir, name)); err == nil && info.Size() == 0 && size != 0 {
					unproven = errUnproven
				}
			}
		}
	}
	return unproven
}

// judgeClone asks git whether it has done all that the tool asks for the record: the clone, and
// then the checkout of the ref. It cannot tell for submodules, or for a registry's module.
func (d dataDir) judgeClone(ctx context.Context, rec record) verdict {
	dir, git := d.path(rec.Key), LocalGit(d.inv.Env)
	ask := func(args ...string) string {
		out, _ := git(ctx, "", append([]string{
			"--git-dir", filepath.Join(dir, ".git"), "--work-tree", dir, "-c", "core.fsmonitor=false",
		}, args...)...)
		return strings.TrimSpace(out)
	}
	source, isGit := strings.CutPrefix(rec.Source, "git::")
	if git == nil || !isGit || d.compareWithIndex(ctx, []string{dir}, true) != nil {
		return unproven
	}
	address, query, _ := strings.Cut(source, "?")
	values, _ := url.ParseQuery(query)
	origin, _, _ := strings.Cut(ask("config", "remote.origin.url"), "?")
	log := ask("reflog", "--format=%H %gs")
	isRecorded := hasBeenAt(ask, log, values.Get("ref")) && (address == origin || strings.HasPrefix(address, origin+"//"))
	switch {
	case disk.Exists(filepath.Join(dir, ".git", "index.lock")), !isRecorded && !commitInLog.MatchString(log):
		return broken
	case disk.Exists(filepath.Join(dir, ".gitmodules")), ask("ls-files", "--deleted") != "":
		return unproven
	}
	return replaced
}

// commitInLog shows that a person has taken a clone over, since no tool commits.
var commitInLog = regexp.MustCompile(`(?m)^\w+ commit`)

// hasBeenAt reports whether the tool got as far as the checkout of the ref, by HEAD's log. A person may have fetched since.
func hasBeenAt(ask func(args ...string) string, log, ref string) bool {
	commitOf := func(name string) string { return ask("rev-parse", "--verify", "--end-of-options", name+"^{commit}") }
	var checkedOut []string
	for line := range strings.Lines(log) {
		if commit, _, isCheckout := strings.Cut(line, " checkout: "); isCheckout {
			checkedOut = append(checkedOut, commit)
		}
	}
	head, branch := commitOf("HEAD"), "origin/"+cmp.Or(ref, "HEAD")
	if ref == "" { // a shallow clone of another ref has no origin/HEAD
		stayed := len(checkedOut) == 0 || strings.Contains(log, checkedOut[len(checkedOut)-1]+" clone: ")
		return commitOf(branch) != "" && (stayed || head == commitOf(branch))
	}
	// terraform leaves HEAD detached at a branch, and makes no local one. The date asks where that was when it was cloned.
	wanted := []string{commitOf(ref), commitOf(branch), commitOf(branch + "@{1980-01-01}")}
	isWanted := func(commit string) bool { return commit != "" && slices.Contains(wanted, commit) }
	return slices.ContainsFunc(append(checkedOut, head), isWanted)
}

// fileName reads "H 100644 HASH 0\tNAME", where git quotes an unusual name much as Go does.
func fileName(entry string) string {
	if !strings.HasPrefix(entry, "H 100") && !strings.HasPrefix(entry, "H 120") {
		return ""
	}
	_, name, _ := strings.Cut(strings.TrimSuffix(entry, "\n"), "\t")
	if unquoted, err := strconv.Unquote(name); err == nil && name[0] == '"' {
		return unquoted
	}
	return name
}

// findGit is [exec.LookPath] for another PATH than this process's.
func findGit(path string) (program string, found bool) {
	for _, dir := range filepath.SplitList(path) {
		if program, err := exec.LookPath(filepath.Join(dir, "git")); err == nil && filepath.IsAbs(dir) {
			return program, true
		}
	}
	return "", false
}

// LocalGit returns the git on the PATH of env, or nil, for commands that need no
// network. The user's settings have no say in those.
func LocalGit(env []string) gitmirror.Git {
	program, found := findGit(cmdutil.Getenv(env, "PATH"))
	if !found {
		return nil
	}
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_EXEC_PATH=")
	})
	env = append(env, "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull)
	return func(ctx context.Context, stdin string, args ...string) (string, error) {
		var stdout strings.Builder
		cmd := exec.Command(program, args...)
		stderr := execx.NewCapture(16 << 10)
		cmd.Env, cmd.Stdout, cmd.Stderr = env, &stdout, stderr
		if stdin != "" {
			cmd.Stdin = strings.NewReader(stdin)
		}
		if _, err := execx.Run(ctx, cmd, execx.Options{}); err != nil {
			if cause := gitfail.Explain(stderr.String()); cause.Text != "" {
				err = fmt.Errorf("%w: %w", cause, err)
			}
			return "", fmt.Errorf("git failed in the clone: %w", err)
		}
		return stdout.String(), nil
	}
}
