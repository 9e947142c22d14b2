package canceltest

import (
	"context"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/tfrun"
)

// A wrapper is what stands between the platform and the tool.
type wrapper struct {
	name, title string
	shell       string
	// In script, EARLIER stands for the step before the tool and APPLY for the
	// tool. A further step creates the file "next", and an upload "uploaded".
	script string
}

var (
	// bare has a shell only where there must be an earlier step, or a step's script.
	bare = &wrapper{"none", "none", "bash", `EARLIER; APPLY`}

	sequence = &wrapper{"sh", "`sh -c`", "sh", `EARLIER; APPLY; touch next`}

	teed = &wrapper{"tee", "pipe to `tee`", "bash", `EARLIER; APPLY 2>&1 | tee log; touch next`}

	// A trap interrupts wait, hence the loop. The sleep is the upload's own time.
	trapping = &wrapper{"trap", "trapping script", "bash", `
forward() { cancelled=1; kill -s "$1" $! 2>/dev/null || true; }
trap 'forward INT' INT
trap 'forward TERM' TERM
EARLIER
if [ -z "$cancelled" ]; then
	APPLY &
	while kill -0 $! 2>/dev/null; do wait $! || true; done
fi
sleep 0.1 && touch uploaded`}

	wrappers = []*wrapper{bare, sequence, trapping, teed}
)

// command returns the job's arguments. earlier may be empty.
func (w *wrapper) command(earlier string, apply []string) []string {
	if w == bare && earlier == "" {
		return apply
	}
	return []string{w.shell, "-c", w.text(earlier, apply)}
}

func (w *wrapper) text(earlier string, apply []string) string {
	if earlier == "" {
		earlier = ":"
	}
	return strings.NewReplacer("EARLIER", earlier, "APPLY", strings.Join(apply, " ")).Replace(w.script)
}

// host is a Go program that runs a command until SIGTERM, or until SIGUSR1,
// which stands for a reason of its own. Its first argument is "plain", "library"
// or "watchdog".
func host(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGUSR1)
	defer stop()
	mode, program, args := args[0], args[1], args[2:]
	// Not a file, so that the output goes through pipes which only the host reads.
	output := struct{ io.Writer }{os.Stdout}
	connect := func(cmd *exec.Cmd) *exec.Cmd {
		cmd.Stdout, cmd.Stderr = output, output
		return cmd
	}
	newCmd := func() *exec.Cmd { return connect(exec.Command(program, args...)) }
	opts := execx.TerraformOptions()
	opts.Watchdog = mode == "watchdog"

	var err error
	switch {
	case mode == "plain":
		err = connect(exec.CommandContext(ctx, program, args...)).Run()
	case args[0] == "-c":
		_, err = execx.Run(ctx, newCmd(), opts)
	default:
		var runner *tfrun.Runner
		if runner, err = tfrun.Open(os.Getenv("PROCSAFE_DIR"), tfrun.Options{Exec: opts}); err == nil {
			_, err = runner.Run(ctx, "", newCmd)
		}
	}
	if err != nil {
		os.Stdout.WriteString("host: " + err.Error() + "\n")
		return 1
	}
	return 0
}
