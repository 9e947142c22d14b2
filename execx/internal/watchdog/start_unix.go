//go:build unix

package watchdog

import (
	"bufio"
	"cmp"
	"context"
	_ "embed" // for the script
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx/internal/pipes"
	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/proctable"
)

//go:embed watchdog.sh
var script string

const (
	// Shell runs the script.
	Shell = "/bin/sh"
	// startPatience is for a machine so loaded that a shell takes seconds.
	startPatience = 30 * time.Second
	// extraFiles is how many descriptors above stderr are set or closed for the
	// watchdog. That rids it of locks that this process itself inherited.
	extraFiles = 61
)

// Start returns once the watchdog is ready, and holds a read end of the outputs.
func Start(ctx context.Context, config Config, outputs *pipes.Set) (*Watchdog, error) {
	readers, err := outputs.OpenReaders()
	defer pipes.CloseAll(readers)
	if err != nil {
		return nil, err
	}
	procErr := proctable.Usable()
	if procErr != nil && !errors.Is(procErr, errors.ErrUnsupported) {
		return nil, procErr
	}
	cmd := exec.Command(Shell, "-c", `eval "$script"`, "procsafe-watchdog", config.RunID)
	cmd.Dir = "/"
	cmd.Env = []string{
		"script=" + script, // as an argument it would flood ps
		fmt.Sprintf("config=%d %d %d %.3f %d %t", config.Signal, config.Target, config.Leftovers,
			config.Grace.Seconds(), len(readers), procErr == nil),
		"cgroup=" + config.Cgroup,
		"tool_name=" + proctree.ToolName,
		"LC_ALL=C",
		"PATH=/usr/bin:/bin:" + os.Getenv("PATH"),
		proctree.RunVariable + "=" + os.Getenv(proctree.RunVariable),
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.ExtraFiles = make([]*os.File, extraFiles)
	copy(cmd.ExtraFiles, readers)
	input, inputErr := cmd.StdinPipe()
	answer, answerErr := cmd.StdoutPipe()
	if err := cmp.Or(inputErr, answerErr); err != nil {
		cmdutil.Abandon(cmd)
		return nil, err
	}
	defer answer.Close()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	w := &Watchdog{cmd: cmd, input: input}
	if err := awaitReady(ctx, answer); err != nil {
		w.Dismiss()
		return nil, err
	}
	return w, nil
}

func awaitReady(ctx context.Context, answer io.ReadCloser) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = answer.Close() })()
	line, _ := bufio.NewReader(answer).ReadString('\n')
	if line = strings.TrimSpace(line); line != "ready" {
		return errors.New(cmp.Or(line, Shell+" did not answer"))
	}
	return nil
}
