package canceltest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/proctable"
	"github.com/procsafe/procsafe/internal/testkit"
)

// A platform starts a job and cancels it.
type platform struct {
	name, title string
	sample      *wrapper // for TestSlice
	library     bool     // the job is a Go host, and the tool is never the stand-in

	start func(*run)
	// cancel sends every signal but the SIGKILL that ends the grace.
	cancel func(*job)
	// expire does what the platform does at the end of its grace. Nil is nothing.
	expire func(*job)
}

// secondSignal stands for GitHub's 7.5 s and Terragrunt's 15 s. What matters is
// that the first signal has had its effect, and the call in flight goes on.
const secondSignal = 600 * time.Millisecond

var platforms = []*platform{
	github, gitlab, kubernetes, systemd, terragrunt, tfexec, tfexecClosing, timeout, ctrlC,
	hostCancel, hostCancelWatched, hostTerm, hostTermWatched,
}

var github = &platform{
	name: "github", title: "GitHub Actions", sample: bare,
	start: func(r *run) {
		// The wrapper is the step's text, except that "sh -c" is a shell of its own.
		step := r.wrapper.text(r.earlier, r.apply)
		if r.wrapper == sequence {
			step = "sh -c " + testkit.ShellQuote(step)
		}
		// No version of bash may replace itself with the last command.
		require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, "step"), []byte(step+"\nexit\n"), 0o644))
		r.env = append(r.env, "GITHUB_ACTIONS=true")
		r.start("bash", "-e", "step")
	},
	cancel: func(j *job) {
		send(j.main, syscall.SIGINT)
		j.pass(secondSignal)
		send(j.main, syscall.SIGTERM)
		j.killAt = j.clock + 2500*time.Millisecond // too short to scale
	},
	expire: (*job).kill,
}

var gitlab = &platform{
	name: "gitlab", title: "GitLab, docker executor", sample: bare,
	start: startPlainly, cancel: termToAll, expire: (*job).kill,
}

func startPlainly(r *run) { r.start(r.command()...) }

// termToAll makes its list first, and begins with the highest pid.
func termToAll(j *job) {
	all := j.processes()
	slices.SortFunc(all, func(a, b proctable.Process) int { return cmp.Compare(b.PID, a.PID) })
	for _, p := range all {
		send(p.PID, syscall.SIGTERM)
	}
}

// The job is PID 1 of a real namespace. So the kernel drops a signal for which
// it has no handler, and kills all the others when it ends.
var kubernetes = &platform{
	name: "kubernetes", title: "Kubernetes", sample: bare,
	start: func(r *run) {
		if container() == nil {
			r.t.Skip("needs the privilege to make a PID namespace")
		}
		r.launcher = true
		r.start(slices.Concat(container(), r.command())...)
	},
	cancel: func(j *job) {
		for _, p := range j.processes() {
			if p.PPID == j.main {
				send(p.PID, syscall.SIGTERM)
			}
		}
	},
	expire: (*job).kill,
}

// container returns the command that makes its arguments PID 1, or nil.
var container = sync.OnceValue(func() []string {
	for _, user := range [][]string{nil, {"--map-root-user"}} {
		args := append([]string{"unshare", "--pid", "--fork", "--mount-proc"}, user...)
		if exec.Command(args[0], append(args[1:], "true")...).Run() == nil {
			return args
		}
	}
	return nil
})

var systemd = &platform{
	name: "systemd", title: "systemd", sample: trapping,
	start: startPlainly,
	cancel: func(j *job) {
		others := slices.DeleteFunc(j.processes(), func(p proctable.Process) bool { return p.PID == j.main })
		for _, p := range slices.Insert(others, 0, proctable.Process{PID: j.main}) {
			send(p.PID, syscall.SIGTERM)
			send(p.PID, syscall.SIGCONT)
		}
	},
	expire: (*job).kill,
}

var terragrunt = &platform{
	name: "terragrunt", title: "Terragrunt", sample: bare,
	start: startPlainly,
	cancel: func(j *job) {
		send(-j.main, syscall.SIGINT)
		j.pass(secondSignal)
		send(j.main, syscall.SIGINT)
	},
}

// terraform-exec v0.25 signals its child alone, also at the end of WaitDelay. It
// reads the output to the end, unless SetEnableLegacyPipeClosing was called.
var (
	tfexec = &platform{
		name: "tfexec", title: "terraform-exec", sample: trapping,
		start:  startPlainly,
		cancel: func(j *job) { send(j.main, syscall.SIGINT) },
		expire: killMain,
	}
	tfexecClosing = &platform{
		name: "tfexec-closing", title: "terraform-exec, closing its pipes", sample: bare,
		start: startPlainly,
		cancel: func(j *job) {
			j.closeOutput()
			send(j.main, syscall.SIGINT)
		},
		expire: killMain,
	}
)

func killMain(j *job) { send(j.main, syscall.SIGKILL) }

// The real timeout signals its child and then its group. SIGALRM is how it
// learns that the time is up.
var timeout = &platform{
	name: "timeout", title: "`timeout -s INT`", sample: bare,
	start: func(r *run) { r.start(append([]string{"timeout", "-s", "INT", "10m"}, r.command()...)...) },
	cancel: func(j *job) {
		// Until it waits, it may not know its child's pid.
		j.await(testkit.Patience, func() bool {
			p, err := proctable.Stat(j.main)
			return err != nil || !p.Busy()
		})
		send(j.main, syscall.SIGALRM)
	},
}

var ctrlC = &platform{
	name: "ctrl-c", title: "Ctrl-C", sample: teed,
	start: func(r *run) {
		// As a person's shell does, this one gives the job a foreground group of its
		// own and outlives it. Its end would hang up on what is left.
		const shell = `set -m; trap : INT; "$@"; read -r _`
		r.launcher = true
		r.startOnTerminal(append([]string{"bash", "-c", shell, "bash"}, r.command()...)...)
	},
	cancel: func(j *job) {
		_, err := j.reader.WriteString("\x03")
		require.NoError(j.t, err)
	},
}

var (
	hostCancel        = goHost("host-cancel", "Go host cancels", "library", trapping, ownCancel)
	hostCancelWatched = goHost("watched-cancel", "Go host cancels, `Watchdog`", "watchdog", teed, ownCancel)
	hostTerm          = goHost("host-term", "Go host, SIGTERM to all", "library", sequence, termToAll)
	hostTermWatched   = goHost("watched-term", "Go host, SIGTERM to all, `Watchdog`", "watchdog", bare, termToAll)
)

func ownCancel(j *job) { send(j.main, syscall.SIGUSR1) }

func goHost(name, title, mode string, sample *wrapper, cancel func(*job)) *platform {
	return &platform{
		name: name, title: title, sample: sample, library: true, cancel: cancel,
		start: func(r *run) {
			args := append([]string{mode}, r.command()...)
			if r.world == plainTool {
				args[0] = "plain"
			}
			r.start(testkit.Helper("host", args...).Args...)
		},
	}
}
