package gitguard

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Helpers{"runner": playRunner, "cleaner": playCleaner})
}

// A job is what a runner process does: a Sync, if there is one, and then commands.
type job struct {
	Dir, Git string
	Sync     *Source
	Sparse   []string
	Mirrors  string
	Commands [][]string
	Plain    bool // run the commands with os/exec alone
}

func playRunner(args []string) int {
	var j job
	err := json.Unmarshal([]byte(args[0]), &j)
	fmt.Println("ready")
	repo, _ := Open(j.Dir, Options{Git: j.Git, Sparse: j.Sparse, Mirrors: j.Mirrors, Retry: execx.Retry{Attempts: 1}})
	if err == nil && j.Sync != nil {
		_, err = repo.Sync(context.Background(), *j.Sync)
	}
	for _, command := range j.Commands {
		if err == nil && j.Plain {
			cmd := exec.Command(j.Git, command...)
			cmd.Dir = j.Dir
			err = cmd.Run()
		} else if err == nil {
			_, err = repo.Git(context.Background(), command...)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// A rig is one git, isolated from the machine's config, with a scratch directory.
type rig struct {
	t    *testing.T
	git  string
	root string
	env  []string
	logs *logBuffer

	origin, dir string // an upstream repository, and where to sync it to
}

// eachGit runs a test on the oldest and the newest git, in parallel with others.
func eachGit(t *testing.T, test func(t *testing.T, r *rig)) {
	t.Parallel()
	var seen []string
	for _, tool := range testkit.Sample(t, "", testkit.GitOld, testkit.GitNew) {
		if path, _ := tool.Find(); !slices.Contains(seen, path) {
			seen = append(seen, path)
			t.Run(tool.String(), func(t *testing.T) {
				t.Parallel()
				test(t, newRig(t, tool))
			})
		}
	}
}

// oneGit is for what does not depend on git's version.
func oneGit(t *testing.T) *rig {
	t.Parallel()
	return newRig(t, testkit.GitNew)
}

func newRig(t *testing.T, tool testkit.Tool) *rig {
	root := disk.RealPath(t.TempDir())
	r := &rig{t: t, git: tool.Path(t), root: root, logs: &logBuffer{}, origin: root + "/origin", dir: root + "/work"}
	r.env = []string{
		"PATH=" + filepath.Dir(r.git) + ":" + os.Getenv("PATH"), "HOME=" + root,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + root + "/gitconfig", "GIT_TEMPLATE_DIR=",
		"PROCSAFE_TEST_OWNER=" + os.Getenv("PROCSAFE_TEST_OWNER"), "GORACE=" + os.Getenv("GORACE"),
	}
	r.configure("[user]\nname=Test\nemail=test@example.invalid\n[init]\ndefaultBranch=main\n" +
		"[protocol \"file\"]\nallow=always\n[core]\nfsync=none\n[maintenance]\nauto=false\n")
	return r
}

// configure adds to the rig's global git config.
func (r *rig) configure(text string) {
	old, _ := os.ReadFile(r.root + "/gitconfig")
	r.write(r.root+"/gitconfig", string(old)+text)
}

func (r *rig) command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(r.git, args...)
	cmd.Dir, cmd.Env = dir, append(slices.Clone(r.env), "GIT_CEILING_DIRECTORIES="+r.root)
	return cmd
}

// try runs git without the library.
func (r *rig) try(dir string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := r.command(dir, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("git %s: %w: %s%s", strings.Join(args, " "), err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), err
}

func (r *rig) run(dir string, args ...string) string {
	r.t.Helper()
	out, err := r.try(dir, args...)
	require.NoError(r.t, err)
	return out
}

func (r *rig) write(path, content string) {
	r.t.Helper()
	require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o777))
	_ = os.Remove(path) // objects are read-only
	require.NoError(r.t, os.WriteFile(path, []byte(content), 0o666))
}

func (r *rig) read(path string) string {
	r.t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(r.t, err)
	return string(content)
}

// script has a shell write the file: one that this process had open for
// writing while it forked could fail to run with ETXTBSY.
func (r *rig) script(path, body string) string {
	require.NoError(r.t, os.MkdirAll(filepath.Dir(path), 0o777))
	write := exec.Command("sh", "-c", `printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1"`, "sh", path, body)
	require.NoError(r.t, write.Run())
	return path
}

// commit writes pairs of name and content to a repository, which it makes if
// need be. Empty content removes the file.
func (r *rig) commit(dir string, files ...string) string {
	r.t.Helper()
	if !disk.Exists(dir + "/.git") {
		r.run(r.root, "init", "-q", dir)
	}
	for pair := range slices.Chunk(files, 2) {
		if pair[1] == "" {
			require.NoError(r.t, os.RemoveAll(filepath.Join(dir, pair[0])))
		} else {
			r.write(filepath.Join(dir, pair[0]), pair[1])
		}
	}
	r.run(dir, "add", "-A")
	r.run(dir, "commit", "-q", "--allow-empty", "-m", "change")
	return r.run(dir, "rev-parse", "HEAD")
}

func (r *rig) addSubmodule(parent, url, path string) string {
	r.run(parent, "submodule", "-q", "add", "file://"+url, path)
	return r.commit(parent)
}

func (r *rig) openAt(dir string, opts Options) *Repo {
	r.t.Helper()
	if opts.Git == "" {
		opts.Git = r.git
	}
	opts.Env = slices.Concat(r.env, opts.Env)
	opts.Retry.Initial = time.Millisecond
	opts.Logger = slog.New(slog.NewTextHandler(r.logs, &slog.HandlerOptions{Level: slog.LevelDebug}))
	repo, err := Open(dir, opts)
	require.NoError(r.t, err)
	return repo
}

func (r *rig) open(opts Options) *Repo { return r.openAt(r.dir, opts) }

// impatient does not wait long for a lease that the test knows to be held.
func impatient(repo *Repo) *Repo {
	repo.patience, repo.opts.Retry.Attempts = 10*time.Millisecond, 1
	return repo
}

func (r *rig) source() Source { return Source{URL: "file://" + r.origin, Rev: "main"} }

func forced(src Source) Source { src.Force = true; return src }

func (r *rig) sync(src Source) string {
	r.t.Helper()
	commit, err := r.open(Options{}).Sync(r.t.Context(), src)
	require.NoError(r.t, err, "%s\n%s", stderrOf(err), r.logs.events())
	return commit
}

// syncTo also requires a clean, sound repository at the commit.
func (r *rig) syncTo(src Source, want string) {
	r.t.Helper()
	require.Equal(r.t, want, r.sync(src))
	require.NoError(r.t, r.check(r.dir, want))
}

// checkOne judges a repository by its commit, its status and fsck.
func (r *rig) checkOne(dir, want string) error {
	if head, err := r.try(dir, "rev-parse", "HEAD"); err != nil || head != want {
		return fmt.Errorf("%s is at %q, not %s: %w", dir, head, want, err)
	}
	if status, err := r.try(dir, "status", "--porcelain", "--ignored", "--ignore-submodules=none"); err != nil || status != "" {
		return fmt.Errorf("%s has the status %q: %w", dir, status, err)
	}
	_, err := r.try(dir, "fsck", "--no-dangling")
	return err
}

// check judges its submodules too.
func (r *rig) check(dir, want string) error {
	if err := r.checkOne(dir, want); err != nil || !disk.Exists(dir+"/.gitmodules") {
		return err
	}
	listing, err := r.try(dir, "ls-files", "--stage", "-z")
	for record := range strings.SplitSeq(listing, "\x00") {
		if about, name, _ := strings.Cut(record, "\t"); strings.HasPrefix(about, "160000 ") && err == nil {
			err = r.check(filepath.Join(dir, name), strings.Fields(about)[1])
		}
	}
	return err
}

func stderrOf(err error) string {
	if failed, ok := err.(*Error); ok { //nolint:errorlint // only for a test's message
		return failed.Stderr
	}
	return ""
}

// snapshot describes every file below dir.
func snapshot(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files[path] = fmt.Sprint(info.Mode(), info.Size(), info.ModTime())
		}
		return err
	}))
	return files
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

type writerFunc func(p []byte)

func (f writerFunc) Write(p []byte) (int, error) { f(p); return len(p), nil }

// onLog returns a logger that calls fn at each line with the text.
func onLog(text string, fn func()) *slog.Logger {
	return slog.New(slog.NewTextHandler(writerFunc(func(line []byte) {
		if bytes.Contains(line, []byte(text)) {
			fn()
		}
	}), nil))
}

// events leaves out the Debug lines.
func (b *logBuffer) events() string {
	lines := strings.SplitAfter(b.String(), "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "level=DEBUG") }), "")
}

func discarding(src Source) Source { src.Discard = true; return src }

// fails returns the error of a Sync that must fail.
func (r *rig) fails(src Source) error {
	r.t.Helper()
	_, err := r.open(Options{}).Sync(r.t.Context(), src)
	require.Error(r.t, err)
	return err
}

// files maps the work tree's files to their content.
func (r *rig) files(dir string) map[string]string {
	files := map[string]string{}
	require.NoError(r.t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			return fs.SkipDir
		case entry.Type().IsRegular() && entry.Name() != ".git":
			files[name] = r.read(filepath.Join(dir, name))
		}
		return nil
	}))
	return files
}

func (r *rig) kilobytes(dir string) int {
	out, err := exec.Command("du", "-sk", dir).Output()
	require.NoError(r.t, err)
	size, _ := strconv.Atoi(strings.Fields(string(out))[0])
	return size
}
