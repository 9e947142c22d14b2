package execx

import (
	"bufio"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) {
	// A handled signal, unlike an ignored one, is back to its default in a child.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	// The leak check would misread a foreign /proc, and count the zombies of
	// spared daemons. The end of the namespace ends all that is in it.
	if os.Getpid() == 1 && os.Getenv(confinedVariable) != "" {
		os.Exit(m.Run())
	}
	// These tests mostly wait, so more of them fit than there are processors. -parallel overrides it.
	_ = flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0))))
	testkit.Main(m, testkit.Helpers{"actor": actor, "runner": runner, "confine": confine, "eater": eater})
}

const (
	// long is a grace that no passing test uses up.
	long = testkit.Patience
	// short is a grace that a test means to use up.
	short = 50 * time.Millisecond
)

// actor reports "NAME ready PID", then "NAME SIGNAL" for each signal. In the
// role "obeys" it then exits; in the roles "stays" and "announces" it waits for SIGWINCH.
func actor(args []string) int {
	report, name, role := reporter(args[0]), args[1], args[2]
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGWINCH)
	report(name, "ready", os.Getpid())
	for sig := range signals {
		if sig == unix.SIGWINCH {
			break
		}
		if role == "talks" {
			fmt.Print(strings.Repeat("saving the state\n", 20_000))
		}
		if role == "remarks" {
			fmt.Println("saving the state")
		}
		if role == "announces" {
			fmt.Println("\nInterrupt received.")
		}
		report(name, sig)
		if role != "stays" && role != "announces" {
			break
		}
	}
	return 0
}

func reporter(fifo string) func(...any) {
	events, err := os.OpenFile(fifo, os.O_WRONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		os.Exit(4) // the test is over
	}
	return func(words ...any) { fmt.Fprintln(events, words...) }
}

// A job is what a runner helper does.
type job struct {
	Script     string
	Argv       []string // in place of Script
	Cgroup     string
	Grace      time.Duration
	Signal     syscall.Signal
	Target     Target
	Leftovers  Leftovers
	Watchdog   bool
	Forwards   bool // SIGTERM stops the run, not the runner
	Deaf       bool // SIGTERM does nothing
	StdoutPipe bool
	OwnStdout  bool   // the run writes to the runner's stdout
	Prefix     string // of the names that it reports
}

// runner runs a job with this package. SIGUSR1 stops the run.
func runner(args []string) int {
	report := reporter(args[0])
	var j job
	if err := json.Unmarshal([]byte(args[1]), &j); err != nil {
		return 2
	}
	stops := []os.Signal{unix.SIGUSR1}
	if j.Forwards {
		stops = append(stops, unix.SIGTERM)
	}
	if j.Deaf {
		signal.Notify(make(chan os.Signal, 1), unix.SIGTERM)
	}
	ctx, cancel := signal.NotifyContext(context.Background(), stops...)
	defer cancel()
	cmd := exec.Command("sh", "-c", j.Script)
	if j.Argv != nil {
		cmd = exec.Command(j.Argv[0], j.Argv[1:]...)
	}
	switch {
	case j.StdoutPipe:
		_, _ = cmd.StdoutPipe()
	case j.OwnStdout:
		cmd.Stdout = os.Stdout
	default:
		cmd.Stdout = NewCapture(0)
	}
	cmd.Stderr = NewCapture(0)
	opts := Options{Grace: j.Grace, Target: j.Target, Leftovers: j.Leftovers, Watchdog: j.Watchdog, Cgroup: j.Cgroup}
	if j.Signal != 0 {
		opts.Signal = j.Signal
	}
	p, err := Start(ctx, cmd, opts)
	if err != nil {
		report("runner", err)
		return 1
	}
	if j.Watchdog {
		report(j.Prefix+"watchdog", "ready", p.watchdog.Pid())
	}
	report(j.Prefix+"runner", "ready", os.Getpid())
	_, _ = p.Wait()
	return 0
}

// A stage runs shell scripts that start actors, and hears their reports.
type stage struct {
	*testing.T
	fifo    *os.File
	lines   *bufio.Scanner
	heard   []string
	players map[string]*os.Process
}

func newStage(t *testing.T) *stage {
	t.Helper()
	path := filepath.Join(t.TempDir(), "events")
	require.NoError(t, unix.Mkfifo(path, 0o600))
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	require.NoError(t, fifo.SetReadDeadline(time.Now().Add(testkit.Patience)))
	s := &stage{T: t, fifo: fifo, lines: bufio.NewScanner(fifo), players: map[string]*os.Process{}}
	t.Cleanup(func() {
		_ = fifo.Close()
		for _, player := range s.players {
			_ = player.Signal(unix.SIGWINCH) // harmless to all but actors
			_ = player.Release()
		}
	})
	return s
}

func quoted(cmd *exec.Cmd) string {
	var words []string
	for _, arg := range cmd.Args {
		words = append(words, testkit.ShellQuote(arg))
	}
	return strings.Join(words, " ")
}

func (s *stage) actorCmd(name, role string) *exec.Cmd {
	return testkit.Helper("actor", s.fifo.Name(), name, role)
}

func (s *stage) runnerCmd(j job) *exec.Cmd {
	j.Script = s.expand(j.Script)
	encoded, err := json.Marshal(j)
	require.NoError(s, err)
	return testkit.Helper("runner", s.fifo.Name(), string(encoded))
}

// expand makes "ACTOR name role" in a script start an actor, TOOL one that is
// named terraform, and BARE clear the environment.
func (s *stage) expand(script string) string {
	tool := testkit.Helper("actor", s.fifo.Name())
	tool.Args[0] = filepath.Join(filepath.Dir(s.fifo.Name()), "terraform")
	_ = os.Symlink(tool.Path, tool.Args[0]) // an earlier script has made it
	return strings.NewReplacer(
		"TOOL", quoted(tool),
		"SAY", "echo >>"+testkit.ShellQuote(s.fifo.Name()),
		"ACTOR", quoted(testkit.Helper("actor", s.fifo.Name())),
		"BARE", "env -i GORACE=atexit_sleep_ms=0",
		"QUIET", ">/dev/null 2>&1",
	).Replace(script)
}

func (s *stage) sh(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", s.expand(script))
	cmd.Stdout = NewCapture(0)
	return cmd
}

// start starts cmd and waits until the named actors are ready.
func (s *stage) start(cmd *exec.Cmd, opts Options, actors ...string) *Process {
	s.Helper()
	p, err := Start(context.Background(), cmd, opts)
	require.NoError(s, err)
	s.Cleanup(func() {
		p.Kill()
		_, _ = p.Wait()
	})
	s.ready(actors...)
	return p
}

// startPlain starts cmd with os/exec alone.
func (s *stage) startPlain(cmd *exec.Cmd, actors ...string) {
	s.Helper()
	require.NoError(s, cmd.Start())
	s.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	s.ready(actors...)
}

func (s *stage) listen() {
	s.Helper()
	require.True(s, s.lines.Scan(), "%v; heard only %q", s.lines.Err(), s.heard)
	name, number, isReady := strings.Cut(s.lines.Text(), " ready ")
	if !isReady {
		s.heard = append(s.heard, s.lines.Text())
		return
	}
	pid, err := strconv.Atoi(number)
	require.NoError(s, err)
	s.players[name], err = os.FindProcess(pid)
	require.NoError(s, err)
}

func (s *stage) ready(actors ...string) {
	s.Helper()
	for _, name := range actors {
		for s.players[name] == nil {
			s.listen()
		}
	}
}

func (s *stage) hear(events ...string) {
	s.Helper()
	for _, event := range events {
		for !slices.Contains(s.heard, event) {
			s.listen()
		}
	}
}

// events returns all that has been reported up to now.
func (s *stage) events() []string {
	s.Helper()
	fmt.Fprintln(s.fifo, "now")
	s.hear("now")
	s.heard = slices.DeleteFunc(s.heard, func(event string) bool { return event == "now" })
	return s.heard
}

func (s *stage) send(name string, sig syscall.Signal) {
	s.Helper()
	require.NoError(s, s.players[name].Signal(sig))
}

// dismiss lets actors exit, and waits until they have.
func (s *stage) dismiss(names ...string) {
	s.Helper()
	for _, name := range names {
		s.send(name, unix.SIGWINCH)
		s.awaitDeath(name)
	}
}

// state does not use the code under test to read /proc.
func (s *stage) state(name string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.players[name].Pid))
	_, state, _ := strings.Cut(string(status), "State:\t")
	if strings.HasPrefix(state, "Z") && !strings.Contains(state, "Threads:\t1\n") {
		return "R"
	}
	return state[:min(1, len(state))]
}

func (s *stage) alive(name string) bool {
	state := s.state(name)
	return state != "Z" && state != "X" && s.players[name].Signal(syscall.Signal(0)) == nil
}

func (s *stage) awaitDeath(name string) {
	s.Helper()
	eventually(s.T, func() bool { return !s.alive(name) })
}

func (s *stage) requireDead(names ...string) {
	s.Helper()
	for _, name := range names {
		require.False(s, s.alive(name), "%s is alive", name)
	}
}

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, testkit.Patience, 2*time.Millisecond)
}

// requireRunning gives a run the time to end wrongly.
func requireRunning(t *testing.T, p *Process) {
	t.Helper()
	select {
	case <-p.Done():
		t.Fatal("the run has ended early")
	case <-time.After(60 * time.Millisecond):
	}
}

// stopped waits for a run that was canceled.
func stopped(t *testing.T, p *Process) Result {
	t.Helper()
	result, err := p.Wait()
	require.ErrorIs(t, err, context.Canceled)
	require.NotErrorIs(t, err, context.DeadlineExceeded)
	return outcome(result)
}

func outcome(result Result) Result {
	result.Duration, result.PeakMemory, result.CPU = 0, 0, 0
	return result
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }
