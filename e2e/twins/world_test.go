package twins

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/tfrun"
)

// A world is one user's machine.
type world struct {
	*tfrig.Rig
	story    story
	upstream *upstream
	front    []string // what a command begins with; in the plain world, the tool
}

func newWorld(s story, u *upstream, tool string, front ...string) *world {
	w := &world{Rig: must(tfrig.New(tool, u.registry)), story: s, upstream: u, front: front}
	// Every httptest server has the same certificate. GOGC spares the tools a third of their start.
	w.Env = append(gitrig.Isolate(w.Env, os.DevNull),
		"GIT_TERMINAL_PROMPT=0", "GIT_SSL_CAINFO="+u.registry.CertFile(), "GOGC=800", "TF_INPUT=0",
		"PROCSAFE_DIR="+w.procsafeDir(), "PROCSAFE_TOOL="+tool, "TF_DATA_DIR="+map[bool]string{true: "data"}[s.Has(withDataDir)])
	if s.Has(withPluginCache) {
		check(os.MkdirAll(w.path("plugins"), 0o755))
		w.Env = append(w.Env, "TF_PLUGIN_CACHE_DIR="+w.path("plugins"))
	}
	if s.Has(withSkip) {
		w.Env = append(w.Env, "PROCSAFE_SKIP_INIT=1")
	}
	if s.Has(withMirror) {
		check(w.Configure(u.registry.MirrorConfig()))
	}
	return w
}

func (w *world) procsafeDir() string { return filepath.Join(w.Dir, "procsafe") }

// path is below the directory that holds all that is compared: the workspaces, and the user's plugin cache.
func (w *world) path(names ...string) string {
	return filepath.Join(w.Dir, "files", filepath.Join(names...))
}

const killed = -1

// A result is what a command's caller sees.
type result struct {
	code           int // or killed
	stdout, stderr string
	trapped        bool
}

// run runs a command in the workspace. At a trap that holds, it kills the command and all that it started.
func (w *world) run(front []string, workspace string, args []string, trap *trap) result {
	w.upstream.locked(func() { w.upstream.trap = trap })
	defer w.upstream.locked(func() { w.upstream.trap = nil })

	cmd := exec.Command(front[0], front[1:]...)
	cmd.Dir, cmd.Env = w.path(workspace), w.Env
	if w.story.Has(withChdir) {
		cmd.Dir, cmd.Args = w.path(), append(cmd.Args, "-chdir="+workspace)
	}
	cmd.Args = append(cmd.Args, args...)
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	check(cmd.Start())
	ended := make(chan error)
	go func() { ended <- cmd.Wait() }()

	var held <-chan struct{}
	if trap != nil && trap.holds {
		held = trap.sprung
	}
	select {
	case <-ended:
	case <-held:
		testkit.KillTree(cmd.Process.Pid)
		<-ended
	case <-time.After(testkit.Patience):
		testkit.KillTree(cmd.Process.Pid)
		<-ended
		stderr.WriteString("\n(it hung, and was killed)")
	}
	return result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String(), trap != nil && trap.hasSprung()}
}

// playRunner is a program that embeds tfrun. Its arguments are the tool and the tool's own.
func playRunner(args []string) int {
	runner, err := tfrun.Open(os.Getenv("PROCSAFE_DIR"), tfrun.Options{
		Cache: cachedir.Options{
			Modules: true, SkipUnchanged: os.Getenv("PROCSAFE_SKIP_INIT") == "1",
			Retry: execx.Retry{Attempts: 2, Initial: time.Millisecond},
		},
	})
	if err == nil {
		_, err = runner.Run(context.Background(), "", func() *exec.Cmd {
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
			return cmd
		})
	}
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, err)
	if exit := new(exec.ExitError); errors.As(err, &exit) {
		return exit.ExitCode()
	}
	return 1
}

// check ends the run at a fault of the rig itself, which says nothing about the story.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func write(path, text string) {
	check(os.MkdirAll(filepath.Dir(path), 0o755))
	check(os.WriteFile(path, []byte(text), 0o644))
}
