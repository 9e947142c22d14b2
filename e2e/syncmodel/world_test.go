//go:build linux

package syncmodel

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"

	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/storykit"
)

// A shell runs one git, with a configuration of its own.
type shell struct {
	t       *testing.T
	program string
	env     []string
}

func newShell(t *testing.T, home string, s story) *shell {
	sh := &shell{t: t, program: gits[s.git].Path(t)}
	path := filepath.Dir(sh.program)
	lines := []string{
		"user.name=Person", "user.email=person@example.com", "protocol.file.allow=always", "core.fsync=none",
		"pack.threads=1", "index.threads=1", "init.templateDir=" + filepath.Join(home, "template"),
	}
	for _, option := range s.Options {
		if option != lfs {
			lines = append(lines, option)
			continue
		}
		path += ":" + filepath.Dir(testkit.GitLFS.Path(t))
		lines = append(lines, "filter.lfs.process=git-lfs filter-process", "filter.lfs.required=true",
			"filter.lfs.clean=git-lfs clean -- %f", "filter.lfs.smudge=git-lfs smudge -- %f")
	}
	config := ""
	for _, line := range lines {
		key, value, _ := strings.Cut(line, "=")
		dot := strings.LastIndex(key, ".")
		config += fmt.Sprintf("[%s]\n%s = %s\n", key[:max(dot, 0)], key[dot+1:], value)
	}
	sh.put(filepath.Join(home, ".gitconfig"), config)
	sh.put(filepath.Join(home, "template/info/exclude"), "")
	sh.env = append(gitrig.Isolate(os.Environ(), ""), "HOME="+home, "PATH="+path+":"+os.Getenv("PATH"), "LC_ALL=C",
		"XDG_CONFIG_HOME=", "GIT_CEILING_DIRECTORIES="+home, "GIT_ALLOW_PROTOCOL=file")
	return sh
}

func (sh *shell) command(dir string, args ...string) *exec.Cmd {
	// The model's own commands leave nothing running. Sync has to see to that itself.
	return gitrig.Git{Path: sh.program, Env: sh.env}.Command(dir, append([]string{"-c", "maintenance.auto=false"}, args...)...)
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%v: %w: %s", cmd.Args[3:], err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), err
}

func (sh *shell) git(dir string, args ...string) (string, error) {
	return output(sh.command(dir, args...))
}

func (sh *shell) must(dir string, args ...string) string {
	out, err := sh.git(dir, args...)
	sh.check(err)
	return out
}

// check is for faults of the rig.
func (sh *shell) check(err error) {
	sh.t.Helper()
	require.NoError(sh.t, err)
}

func (sh *shell) put(path, content string) {
	sh.check(os.MkdirAll(filepath.Dir(path), 0o755))
	sh.check(os.WriteFile(path, []byte(content), 0o644))
}

// A world is where one story happens.
type world struct {
	*stage
	*shell
	ledger
	story      story
	home, dir  string // dir is the checkout
	remote     *remote
	clones     map[string]*clone
	serial     int
	orphans    []chan error // each yields once a stopped Sync's last process has gone
	events     []string
	transcript strings.Builder
	failed     *storykit.Failure
}

// play tells the story up to its first failure, and returns that and what happened.
func (st *stage) play(t *testing.T, s story) (*storykit.Failure, []string) {
	home, err := os.MkdirTemp(st.dir, "")
	require.NoError(t, err)
	defer os.RemoveAll(home)
	w := &world{stage: st, shell: newShell(t, home, s), ledger: newLedger(), story: s, home: home}
	w.dir, w.clones = filepath.Join(home, "checkout"), map[string]*clone{}
	w.remote = newRemote(w.shell, filepath.Join(home, "remote.git"))
	defer w.outlastOrphans()
	for i, step := range s.Steps {
		w.logf("$ %s", step)
		words := slices.Clone(step)
		for i := range words {
			words[i] = strings.ReplaceAll(words[i], "+", " ")
		}
		verbs[step[0]].do(w, action{words[1], words[2:]})
		if w.failed != nil {
			s.Steps = s.Steps[:i+1]
			w.failed.Plot, w.failed.Report = s.Plot, w.failed.Report+"\n"+w.transcript.String()
			break
		}
	}
	return w.failed, w.events
}

func (w *world) outlastOrphans() {
	for _, gone := range w.orphans {
		w.check(<-gone)
	}
	w.orphans = nil
}

// unique returns two lines that nothing else in the story has.
func (w *world) unique(writer string) string {
	w.serial++
	return fmt.Sprintf("%d by the %s\nend of %[1]d\n", w.serial, writer)
}

func (w *world) logf(format string, args ...any) { fmt.Fprintf(&w.transcript, format+"\n", args...) }

func (w *world) note(event string) { w.events = append(w.events, event) }

func (w *world) violate(broken invariant, format string, args ...any) {
	violation := string(broken) + ": " + fmt.Sprintf(format, args...)
	w.logf("  ! %s", violation)
	if w.failed == nil && campaign.Heeds(violation) {
		w.failed = &storykit.Failure{Kind: string(broken), Report: violation}
	}
}

// indexes lists the index of each repository that has a readable one.
func (w *world) indexes(repos ...string) listing {
	all := listing{}
	for _, repo := range repos {
		out, _ := w.git(filepath.Join(w.dir, repo), "--git-dir=.git", "ls-files", "-sz")
		all.read(repo, out, lsFiles)
	}
	return all
}
