package canceltest

import (
	"crypto/rand"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

// tick is how often a job's processes are looked at.
const tick = 50 * time.Millisecond

// A job is the processes that a platform has started, and their output.
type job struct {
	t   *testing.T
	dir string
	env []string

	// main is not reaped before the test ends, so its pid and group stay ours.
	main int
	// launcher says that main belongs to the platform, and its child is the job.
	launcher bool
	marker   string
	since    time.Time         // older processes need no look
	belongs  map[identity]bool // of each process that has been seen

	// clock is the time for which the job has had nothing to compute. All waits
	// and deadlines use it, so a busy machine makes a run longer but no different.
	clock  time.Duration
	killAt time.Duration // by the clock; zero is never
	killed bool
	onKill func() // is called just before, if set

	reader  *os.File // a pipe, or a terminal's keyboard and screen
	output  strings.Builder
	drained chan struct{} // closed when output is complete
}

// An identity tells a process from a later one with its pid.
type identity struct {
	pid   int
	start uint64
}

func (j *job) newCmd(args []string) *exec.Cmd {
	j.since = time.Now()
	j.marker = "CANCELTEST_JOB=" + rand.Text()
	// env looks the program up on the job's PATH, where os/exec would use ours.
	cmd := exec.Command("env", args...)
	cmd.Dir, cmd.Env = j.dir, append(j.env, j.marker)
	return cmd
}

// start runs the job in a session of its own, away from any terminal of ours.
func (j *job) start(args ...string) {
	reader, writer, err := os.Pipe()
	require.NoError(j.t, err)
	defer writer.Close()
	cmd := j.newCmd(args)
	cmd.Stdout, cmd.Stderr = writer, writer
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	require.NoError(j.t, cmd.Start())
	j.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	j.follow(cmd, reader)
}

func (j *job) startOnTerminal(args ...string) {
	cmd := j.newCmd(args)
	_, keyboard := console.OnTerminal(j.t, cmd)
	j.follow(cmd, keyboard)
}

func (j *job) follow(cmd *exec.Cmd, reader *os.File) {
	main, err := proctable.Stat(cmd.Process.Pid)
	require.NoError(j.t, err)
	j.main, j.since = main.PID, proctable.Cutoff(main.PID, j.since)
	j.belongs = map[identity]bool{{main.PID, main.Start}: true}
	j.reader, j.drained = reader, make(chan struct{})
	go func() {
		defer close(j.drained)
		_, _ = io.Copy(&j.output, reader) // a terminal ends with an error
	}()
	j.t.Cleanup(func() { j.finish() })
}

func (j *job) closeOutput() {
	_ = j.reader.Close()
	<-j.drained
}

// finish kills what is left, and returns all the output.
func (j *job) finish() string {
	if !j.over() {
		j.kill()
	}
	killMain(j)
	select {
	case <-j.drained:
	case <-time.After(testkit.Patience):
		j.t.Error("a process outside the job holds its output")
	}
	j.closeOutput()
	return j.output.String()
}

// processes lists the job's live processes. The marker finds orphans, and
// parentage finds one with an environment of its own, as a watchdog may have.
func (j *job) processes() []proctable.Process {
	live := map[int]bool{}
	var members []proctable.Process
	require.NoError(j.t, proctable.WalkSince(j.since, func(p proctable.Process) {
		if p.Dead() {
			return
		}
		id := identity{p.PID, p.Start}
		belongs, seen := j.belongs[id]
		belongs = belongs || live[p.PPID] || !seen && j.marks(p)
		j.belongs[id], live[p.PID] = belongs, belongs
		if belongs && (!j.launcher || p.PID != j.main) {
			members = append(members, p)
		}
	}))
	return members
}

func (j *job) marks(p proctable.Process) bool {
	environ, _ := proctable.Environ(p.PID) // it has ended, or is not ours
	return slices.Contains(environ, j.marker)
}

func (j *job) over() bool { return len(j.processes()) == 0 }

// kill ends the whole job, so that none of it can react to the death of the rest.
func (j *job) kill() {
	if j.killed = true; j.onKill != nil {
		j.onKill()
	}
	unmarked := slices.DeleteFunc(j.processes(), j.marks)
	for _, p := range unmarked {
		send(p.PID, syscall.SIGKILL)
	}
	testkit.KillMarked(j.marker)
}

// await reports whether done became true before the clock had advanced by limit.
// It polls, since nothing announces the end of an orphan or a line in a log.
func (j *job) await(limit time.Duration, done func() bool) bool {
	giveUp := time.Now().Add(testkit.Patience)
	for until := j.clock + limit; !done(); {
		if j.clock >= until || time.Now().After(giveUp) {
			return false
		}
		time.Sleep(tick)
		if !slices.ContainsFunc(j.processes(), computing) {
			j.clock += tick
		}
		if j.killAt != 0 && j.clock >= j.killAt && !j.killed && !j.over() {
			j.kill()
		}
	}
	return true
}

// pass lets the clock advance, unless the job ends first.
func (j *job) pass(d time.Duration) { j.await(d, j.over) }

// computing reports whether any thread runs, or waits for a CPU or a disk.
func computing(p proctable.Process) bool {
	threads, _ := os.ReadDir(proctable.Path(p.PID, "task")) // none once it has ended
	return slices.ContainsFunc(threads, func(thread os.DirEntry) bool {
		stat, _ := os.ReadFile(proctable.Path(p.PID, "task/"+thread.Name()+"/stat"))
		return strings.Contains(string(stat), ") R ") || strings.Contains(string(stat), ") D ")
	})
}

func send(pid int, sig syscall.Signal) {
	_ = syscall.Kill(pid, sig) // it may have just ended
}
