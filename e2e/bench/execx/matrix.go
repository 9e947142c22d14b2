package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	timeout   = 300 * time.Millisecond
	hangAfter = 2500 * time.Millisecond
)

// A fault is a shell script in which CHILD starts the process that is judged,
// and READY waits until it has started.
type fault struct {
	name, script, manner string
	leftovers            execx.Leftovers
	blockedWriter        bool
	runnerDies           bool
}

var faults = []fault{
	{name: "traps TERM and cleans up", script: "exec CHILD", manner: "cleans"},
	{name: "ignores TERM", script: "exec CHILD", manner: "ignores"},
	{name: "`sh -c`; the grandchild needs 150 ms to clean up", script: "CHILD; true", manner: "cleans"},
	{name: "the same, its output redirected", script: "CHILD >/dev/null; true", manner: "cleans"},
	{name: "`sh -c`; the grandchild ignores TERM", script: "CHILD; true", manner: "ignores"},
	{name: "the leader exits 0; a grandchild holds stdout", script: "CHILD & READY", manner: "cleans"},
	{name: "the grandchild calls setsid", script: "setsid CHILD & wait", manner: "cleans"},
	{name: "double-fork daemon", script: "(setsid CHILD >/dev/null &); exec sleep 10", manner: "cleans"},
	{
		name:   "a daemon closes its descriptors; the leader exits 0 (`StopAll`)",
		script: "setsid CHILD >/dev/null & READY", manner: "cleans", leftovers: execx.StopAll,
	},
	{
		name:   "a daemon closes its descriptors and clears its environment",
		script: "(setsid env -i CHILD >/dev/null &); exec sleep 10", manner: "cleans", leftovers: execx.StopAll,
	},
	{name: "the child is stopped (SIGSTOP)", script: "exec CHILD", manner: "freezes"},
	{name: "the caller's writer blocks", script: "echo; exec CHILD", manner: "cleans", blockedWriter: true},
	{name: "the runner is SIGKILLed (`Watchdog`)", manner: "cleans", runnerDies: true},
}

func printMatrix() error {
	table, passed := benchkit.Table{{"#", "Case"}}, make([]int, len(contenders))
	for _, c := range contenders {
		table[0] = append(table[0], c.name)
	}
	for n, f := range faults {
		verdicts, errs := make([]string, len(contenders)), make([]error, len(contenders))
		var trials sync.WaitGroup
		for i := range contenders {
			trials.Go(func() {
				if verdicts[i], errs[i] = f.try(i); verdicts[i] == "ok" {
					passed[i]++
				}
			})
		}
		trials.Wait()
		if err := errors.Join(errs...); err != nil {
			return fmt.Errorf("case %d: %w", n+1, err)
		}
		table.Add(append([]string{strconv.Itoa(n + 1), f.name}, verdicts...)...)
	}
	target := len(faults)
	if *cgroup == "" {
		target-- // nothing else holds case 10
	}
	total := []string{"", fmt.Sprintf("passed (target for execx: %d, %s)", target, benchkit.Verdict(passed[ours] >= target))}
	for _, n := range passed {
		total = append(total, strconv.Itoa(n))
	}
	table.Add(total...)
	table.Print(os.Stdout)
	return nil
}

// try returns how the contender of a column fares.
func (f fault) try(column int) (string, error) {
	dir, err := os.MkdirTemp("", "matrix")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	reader, writer := io.Pipe()
	defer reader.Close()
	if !f.blockedWriter {
		go func() { _, _ = io.Copy(io.Discard, reader) }()
	}

	hang, returned := time.After(hangAfter), make(chan struct{})
	go func() {
		defer close(returned)
		f.run(column, dir, writer)
	}()
	child, err := awaitChild(dir)
	if err != nil {
		return "", err
	}
	defer func() { _, _ = child.Kill(), child.Release() }()
	select {
	case <-returned:
		return f.judge(child.Pid, dir), nil
	case <-hang:
		return "HANG", nil
	}
}

func (f fault) run(column int, dir string, stdout io.Writer) {
	if f.runnerDies {
		argv := self("runner", strconv.Itoa(column), dir)
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		_ = exec.CommandContext(ctx, argv[0], argv[1:]...).Run()
		time.Sleep(2 * grace)
		return
	}
	var child []string
	for _, arg := range self("child", f.manner, dir) {
		child = append(child, testkit.ShellQuote(arg))
	}
	script := strings.NewReplacer(
		"CHILD", strings.Join(child, " "),
		"READY", "for i in $(seq 500); do [ -L "+testkit.ShellQuote(dir+"/pid")+" ] && break; sleep 0.01; done",
	).Replace(f.script)
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	_ = contenders[column].run(ctx, task{argv: []string{"sh", "-c", script}, stdout: stdout, opts: execx.Options{Leftovers: f.leftovers, Cgroup: *cgroup}})
}

func awaitChild(dir string) (*os.Process, error) {
	for began := time.Now(); time.Since(began) < hangAfter; time.Sleep(time.Millisecond) {
		text, _ := os.Readlink(filepath.Join(dir, "pid"))
		if pid, err := strconv.Atoi(text); err == nil {
			return os.FindProcess(pid)
		}
	}
	return nil, errors.New("the child did not start in time: the machine is too busy")
}

// judge is called when the contender has returned.
func (f fault) judge(pid int, dir string) string {
	cleaned := func() bool {
		_, err := os.Stat(filepath.Join(dir, "cleaned"))
		return err == nil || f.manner == "ignores"
	}
	cleanedInTime := cleaned()
	time.Sleep(2 * cleanUp)
	child, err := proctable.Stat(pid)
	switch {
	case err == nil && !child.Dead():
		return "left"
	case !cleaned():
		return "killed"
	case !cleanedInTime:
		return "early"
	}
	return "ok"
}
