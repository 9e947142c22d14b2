package execx

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx/internal/proctree"
)

// Options says when and how a run is stopped. The zero value has no timeout,
// and on a cancel sends SIGTERM to the tree and SIGKILL 10 seconds later.
type Options struct {
	_ [0]func() // not comparable, so that it can grow

	// Timeout stops the run this long after the call of Run or Start. Zero
	// means none. A negative one has passed already, so nothing is started.
	Timeout time.Duration

	// Grace is the time from the first signal to SIGKILL. Zero means 10
	// seconds; [NoEscalation] means never.
	Grace time.Duration

	// Drain is how long output may take to reach the Cmd's writers after the
	// tree has ended; then the run fails with [ErrOutputBlocked]. Zero waits for
	// a writer that makes progress: each of the few Writes that remain gets 5
	// seconds plus 1 ms per byte, or 1 second once a stop has been asked for.
	Drain time.Duration

	// Signal is the first signal. Nil means SIGTERM. SIGCONT goes with it, so
	// that a stopped process can run its handler.
	Signal os.Signal

	// Target says who gets the first signal. SIGKILL always reaches all.
	Target Target

	// Leftovers says what happens to descendants after a normal exit.
	Leftovers Leftovers

	// WaitOutput is how long, after a normal exit, leftovers may keep the output
	// open before they are stopped. The wait ends as soon as none has it open,
	// or the run is stopped. See [Result.StoppedLeftovers].
	WaitOutput time.Duration

	// MaxMemory stops the run, as a timeout does, once the tree's resident memory
	// is above so many bytes. Pages that its processes share count once. It is
	// measured twice a second, and needs no privilege. Zero means no limit.
	// Without Linux's /proc, Start fails with [errors.ErrUnsupported].
	//
	// It is a trigger and not a cap: a tool can grow during its grace, so leave room below the
	// container's limit.
	MaxMemory int64

	// Cgroup is a cgroup v2 directory that this process may write. The run gets a
	// child of it, from which nothing escapes a stop, and StopGroup then acts as
	// StopAll. The child is removed once it is empty. If the directory cannot be
	// used, Start fails; outside Linux, with [errors.ErrUnsupported].
	Cgroup string

	// Watchdog stops the run in the same way if this process dies, and keeps its
	// output pipes writable meanwhile. With [Tool] it also notices a signal that was
	// sent to every process, so that the tool gets no second. It costs one process
	// per run, and needs no shell. Where it cannot run, Start fails.
	//
	// Unless WatchdogProgram is set, that process is this program, executed again
	// with its environment and no arguments. The init functions and the variable
	// initializers of its packages then run again, as far as Go runs them before
	// those of execx; main does not. If any of them has an effect outside its
	// process, or the program is a plugin or a C library, set WatchdogProgram.
	//
	// It dies with its container. It holds a read end of a StdoutPipe, so closing yours early blocks
	// the tool. A pipe that this process inherited is held open but not read: if its reader is gone
	// too, the tool blocks after 64 KiB. Those two need /proc.
	Watchdog bool

	// WatchdogProgram is a procsafe binary to run as the watchdog, by its path or
	// its name on PATH. Setting it implies Watchdog.
	WatchdogProgram string

	// Interrupted, once closed, says that the [Tool] has had a signal from someone
	// else, so that a stop sends it none. It serves callers that read the tool's
	// output through a file or a terminal: close it at the line "Interrupt
	// received.". Output that goes to any other writer is watched without it.
	Interrupted <-chan struct{}

	// Kill, once closed, acts as [Process.Kill]. It serves callers that hold
	// no Process, as on a second Ctrl-C. If it is closed, nothing is started.
	Kill <-chan struct{}

	// OnStart, if set, is given the command's process id as soon as it runs. It
	// serves callers that hold no Process. It must return promptly: until then
	// the run cannot be stopped.
	OnStart func(pid int)

	// Logger is told of stops and kills, but never of arguments, environment
	// or output. Nil means no log.
	Logger *slog.Logger
}

// NoEscalation as [Options.Grace] waits for the tree however long it takes.
// Only [Process.Kill] and [Options.Kill] then send SIGKILL.
const NoEscalation time.Duration = -1

// A Target says who gets the first signal. The zero value leaves the choice to
// the package that runs the command; here it means Tree.
type Target int

const (
	// Tree signals the command and all its descendants at once.
	Tree Target = iota + 1
	// Leader signals the command alone, so that it can wind its children down.
	// What is left when it has exited then gets the signal too.
	Leader
	// Tool signals each terraform or tofu in the tree once, under any wrapper, and
	// nothing else until they have ended. One that has had a signal from elsewhere
	// gets none; to learn that, a cancel waits a quarter of a second.
	//
	// The scripts around them are paused meanwhile. One that traps the signal gets
	// it and may finish; any other is ended before its next step. A filter such as
	// tee is left to finish. With no such tool in the tree, the signal goes to what
	// the script is running, or to the command if that is no script. Outside Linux
	// it acts as Leader. The package's comment says how a tool is recognised.
	Tool
)

// Leftovers says what happens to the descendants of a command that has exited
// by itself. They are stopped as a run is: signal, grace, SIGKILL.
//
// They first get 50 ms to finish or detach, or 500 ms while one is busy. One that ignores SIGINT
// gets SIGTERM. A spared daemon that holds an output pipe delays the return by at most 500 ms, and
// what it writes later is dropped. A runner that is PID 1 does not reap it: run that under an init.
type Leftovers int

const (
	// StopGroup stops what stayed in the process group, and spares daemons
	// that detached on purpose, such as gpg-agent or an ssh master. With [Tool] it
	// spares all that the plain tool leaves, such as a provisioner's tunnel, unless
	// the command was killed or has left a tool or a provider running.
	StopGroup Leftovers = iota
	// StopAll stops those too, for one scan of /proc per run. On macOS and the
	// BSDs, Start fails with [errors.ErrUnsupported].
	StopAll
	// Keep stops nothing.
	Keep
)

// TerraformOptions returns the options under which Terraform and OpenTofu save
// their state and release its lock: one SIGINT, to the [Tool], and a grace of
// 5 minutes. SIGTERM to the tree kills the providers instead, and the resource
// that is being created is never recorded.
func TerraformOptions() Options {
	return Options{Signal: os.Interrupt, Target: Tool, Grace: terraformGrace}
}

func (o Options) withDefaults() Options {
	o.Grace = cmp.Or(o.Grace, defaultGrace)
	o.Target = cmp.Or(o.Target, Tree)
	o.Watchdog = o.Watchdog || o.WatchdogProgram != ""
	if o.Cgroup != "" && o.Leftovers == StopGroup {
		o.Leftovers = StopAll
	}
	if o.Signal == nil {
		o.Signal = syscall.SIGTERM
	}
	return o
}

// highestSignal is the largest number that any platform gives a signal.
const highestSignal = 128

func (o Options) validate() error {
	sig, _ := o.Signal.(syscall.Signal)
	switch {
	case o.Grace < 0 && o.Grace != NoEscalation:
		return errors.New("execx: Options.Grace is negative: use a positive duration or NoEscalation")
	case o.Drain < 0:
		return errors.New("execx: Options.Drain is negative: use a positive duration, or zero for the default")
	case sig <= 0 || sig > highestSignal:
		return errors.New("execx: Options.Signal is not a signal of this system: use one such as syscall.SIGTERM")
	case o.WaitOutput < 0 || o.MaxMemory < 0:
		return errors.New("execx: Options.WaitOutput or Options.MaxMemory is negative: use zero for none")
	case o.Target < Tree || o.Target > Tool:
		return errors.New("execx: Options.Target is not Tree, Leader or Tool")
	case o.Leftovers < StopGroup || o.Leftovers > Keep:
		return errors.New("execx: Options.Leftovers is not StopGroup, StopAll or Keep")
	}
	return nil
}

// policy is for valid options.
func (o Options) policy() proctree.Policy {
	sig, _ := o.Signal.(syscall.Signal)
	return proctree.Policy{
		Signal: sig, Grace: o.Grace,
		Target: proctree.Target(o.Target), Leftovers: proctree.Leftovers(o.Leftovers),
	}
}
