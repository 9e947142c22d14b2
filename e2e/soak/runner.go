package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
)

// A runner is a worker process, seen from outside.
type runner struct {
	cmd   *exec.Cmd
	input io.WriteCloser
}

// startRunner starts a worker that loops over random jobs or, if final, does
// each job once.
func (w *world) startRunner(final bool) (*runner, error) {
	w.orders.Serial++
	w.orders.Final = final
	encoded, err := json.Marshal(w.orders)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(w.worker(), workerCommand, string(encoded))
	cmd.Dir, cmd.Env = w.Rig.Dir, w.env
	cmd.Stdout, cmd.Stderr = execx.Lines(1<<20, func(line string, _ bool) { w.tally.record(line) }), os.Stderr
	cmd.SysProcAttr = console.Unprivileged()
	cmd.SysProcAttr.Setpgid = true
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &runner{cmd, input}, nil
}

func (r *runner) tell(c command) error {
	if _, err := fmt.Fprintln(r.input, c); err != nil {
		return fmt.Errorf("a runner has crashed: %w", err)
	}
	return nil
}

// kill returns an error if the runner had ended by itself.
func (r *runner) kill(withTools bool) error {
	if withTools {
		testkit.KillTree(r.cmd.Process.Pid)
	} else {
		_ = r.cmd.Process.Kill() // Wait tells what became of it
	}
	if err := r.cmd.Wait(); r.cmd.ProcessState.Exited() {
		return fmt.Errorf("a runner has crashed: %w", err)
	}
	return nil
}

// stop ends the runner's input, which makes it cancel its job and exit.
func (r *runner) stop() error {
	_ = r.input.Close()
	return r.wait()
}

func (r *runner) wait() error {
	defer time.AfterFunc(testkit.Patience, func() { testkit.KillTree(r.cmd.Process.Pid) }).Stop()
	if err := r.cmd.Wait(); err != nil {
		return fmt.Errorf("a runner has crashed or hung: %w", err)
	}
	return nil
}
