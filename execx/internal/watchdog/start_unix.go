//go:build unix

package watchdog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"strconv"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx/internal/pipes"
	"github.com/procsafe/procsafe/execx/internal/proctree"
	"github.com/procsafe/procsafe/internal/cmdutil"
)

// startPatience is for a host whose init functions take seconds on a loaded machine.
const startPatience = 30 * time.Second

// The watchdog's descriptors. Its standard streams are left to the host's init
// functions, which may use them, and lead nowhere.
const (
	updatesDescriptor = 3 + iota
	answersDescriptor
	firstOutputDescriptor
)

// Start runs program, or else this one again, and gives it a read end of the outputs.
// From then on, the death of this process is noticed.
func Start(ctx context.Context, program string, config Config, outputs *pipes.Set) (*Watchdog, error) {
	cmd, err := command(program)
	if err != nil {
		return nil, err
	}
	readers, err := outputs.OpenReaders()
	defer cmdutil.CloseAll(readers...)
	if err != nil {
		return nil, err
	}
	config.Protocol, config.Outputs, config.OwnOutputs = protocol, len(readers), len(outputs.ReadEnds())

	theirUpdates, updates, updatesErr := os.Pipe()
	answers, theirAnswers, answersErr := os.Pipe()
	cmd.ExtraFiles = append([]*os.File{theirUpdates, theirAnswers}, readers...)
	if err = cmp.Or(updatesErr, answersErr); err == nil {
		err = cmd.Start()
	}
	cmdutil.CloseAll(theirUpdates, theirAnswers)
	if err != nil {
		cmdutil.CloseAll(updates, answers)
		return nil, err
	}
	w := &Watchdog{cmd: cmd, updates: updates, answers: answers}
	_ = json.NewEncoder(updates).Encode(config) // then no answer comes either
	decoder := json.NewDecoder(answers)
	if program != "" || !hostIsOurCommand() {
		if err := w.awaitReady(ctx, decoder); err != nil {
			w.Dismiss()
			return nil, err
		}
	}
	go func() {
		for next := new(answer); decoder.Decode(next) == nil; {
			w.witnessed.Store(next.Witnessed)
		}
	}()
	return w, nil
}

// hostIsOurCommand reports the one host that is sure to answer. Its watchdog can get
// ready while the tool starts, which halves what the stand-in adds to a command.
func hostIsOurCommand() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && build.Path == "github.com/procsafe/procsafe/cmd/procsafe"
}

func command(program string) (*exec.Cmd, error) {
	if program == "" {
		var err error
		if program, err = host(); err != nil {
			return nil, fmt.Errorf("this program cannot find itself, so set Options.WatchdogProgram: %w", err)
		}
	}
	cmd := exec.Command(program)
	// Not the host's name, or "pkill HOST" would pass for a signal to every process.
	cmd.Args = []string{processName}
	cmd.Env = append(os.Environ(), proctree.WatchdogVariable+"="+strconv.Itoa(os.Getpid()), "GOMAXPROCS=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, nil
}

func host() (string, error) {
	const running = "/proc/self/exe" // also after an upgrade has replaced the file
	if _, err := os.Stat(running); err == nil {
		return running, nil
	}
	if path, err := os.Executable(); err == nil {
		return path, nil
	}
	return exec.LookPath(os.Args[0])
}

func (w *Watchdog) awaitReady(ctx context.Context, answers *json.Decoder) error {
	const wayOut = "set Options.WatchdogProgram to a procsafe binary of this release"
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = w.answers.Close() })()
	var first answer
	if answers.Decode(&first) != nil {
		return errors.New("the program did not answer as a watchdog: " + wayOut)
	}
	if first.Protocol != protocol {
		return fmt.Errorf("the program speaks version %d and not %d: %s", first.Protocol, protocol, wayOut)
	}
	return nil
}
