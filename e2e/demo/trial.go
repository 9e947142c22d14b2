package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

var allRoots = []string{"app", "ci", "database", "dns", "iam", "monitoring", "network", "storage"}

// A trial is one scenario for one runner, with a new repository, data
// directory and states.
type trial struct {
	*world
	runner      runner
	roots       []string
	dir, commit string
	origin      *gitrig.Origin
}

type result struct {
	ok                        bool
	planned, roots, downloads int
	took                      time.Duration
}

func (r result) String() string {
	verdict := "FAILED"
	if r.ok {
		verdict = "ok"
	}
	return fmt.Sprintf("%s: %d/%d planned, %d downloads, %.1f s", verdict, r.planned, r.roots, r.downloads, r.took.Seconds())
}

// play returns an error only if the scenario could not be staged.
func (w *world) play(ctx context.Context, s scenario, r runner) (result, error) {
	t := &trial{world: w, runner: r, roots: s.roots}
	if err := t.makeOrigin(); err != nil {
		return result{}, err
	}
	w.Registry.SetFaults(nil)
	if s.prepare != nil {
		if err := s.prepare(ctx, t); err != nil {
			return result{}, err
		}
	}
	w.Registry.ResetDownloads()

	start := time.Now()
	job, err := t.start(ctx)
	if err != nil {
		return result{}, err
	}
	planned, err := job.follow()
	return result{err == nil, planned, len(s.roots), w.Registry.Downloads(), time.Since(start)}, ctx.Err()
}

func (t *trial) state(root string) string { return filepath.Base(t.dir) + "-" + root }

func (t *trial) makeOrigin() (err error) {
	if t.dir, err = os.MkdirTemp(t.Rig.Dir, "trial"); err != nil {
		return err
	}
	if t.origin, err = gitrig.New(t.dir); err != nil {
		return err
	}
	files := map[string]string{}
	for _, root := range allRoots {
		files[root+"/main.tf"] = tfrig.Uses(providers...) + t.Backend.HCL(t.state(root))
	}
	t.commit, err = t.origin.Commit(files)
	return err
}

// A job is a running runner.
type job struct {
	cmd    *exec.Cmd
	output io.Reader
	dir    string
}

func (t *trial) start(ctx context.Context) (job, error) {
	args := slices.Concat(t.runner.argv[1:], []string{"-repo", t.origin.URL, "-rev", t.commit, "-data", filepath.Join(t.dir, "data")}, t.roots)
	cmd := exec.CommandContext(ctx, t.runner.argv[0], args...)
	cmd.Env = t.origin.Env(t.Rig.Env)
	// Ctrl-C then ends the demo alone, which takes the whole tree with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { testkit.KillTree(cmd.Process.Pid); return nil }
	output, err := cmd.StdoutPipe()
	if err != nil {
		return job{}, err
	}
	cmd.Stderr = cmd.Stdout
	return job{cmd, output, t.dir}, cmd.Start()
}

// follow shows the job's lines until it ends, and counts the roots that planned.
func (j job) follow() (planned int, err error) {
	shorten := strings.NewReplacer(j.dir+"/", "", registry.Host+"/"+registry.Namespace+"/", "")
	for lines := bufio.NewScanner(j.output); lines.Scan(); {
		if strings.Contains(lines.Text(), ": planned") {
			planned++
		}
		if !strings.Contains(lines.Text(), "reused provider") { // the table counts these
			fmt.Println("  ", shorten.Replace(lines.Text()))
		}
	}
	return planned, j.cmd.Wait()
}

// killWhen runs the job until the event, then kills it with all that it started.
func (t *trial) killWhen(ctx context.Context, event func(context.Context) error) error {
	running, kill := context.WithCancel(ctx)
	defer kill()
	job, err := t.start(running)
	if err != nil {
		return err
	}
	missed := make(chan error)
	go func() {
		err := event(running)
		kill()
		missed <- err
	}()
	_, err = job.follow()
	kill()
	if eventErr := <-missed; eventErr != nil {
		return errors.Join(eventErr, err)
	}
	fmt.Println("   (SIGKILL to the runner and all that it started; a new runner follows)")
	return nil
}
