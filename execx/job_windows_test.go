package execx

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Helpers{
		"exit": func([]string) int {
			fmt.Print("out")
			return 3
		},
		"stubborn": func([]string) int {
			signal.Notify(make(chan os.Signal, 1), os.Interrupt)
			fmt.Println(os.Getpid())
			time.Sleep(testkit.Patience)
			return 0
		},
		"parent": func([]string) int {
			signal.Notify(make(chan os.Signal, 1), os.Interrupt)
			child := testkit.Helper("stubborn")
			child.Stdout = os.Stdout
			_ = child.Run()
			return 0
		},
	})
}

func TestExitCodeAndOutput(t *testing.T) {
	cmd, output := testkit.Helper("exit"), NewCapture(0)
	cmd.Stdout = output
	result, err := Run(t.Context(), cmd, Options{})
	require.ErrorAs(t, err, new(*exec.ExitError))
	require.Equal(t, 3, result.ExitCode)
	require.Equal(t, "out", output.String())
}

func TestAStopReachesTheGrandchild(t *testing.T) {
	// survives stops the command once its child runs.
	survives := func(run func(context.Context, *exec.Cmd)) bool {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		opened := make(chan windows.Handle, 1)
		cmd := testkit.Helper("parent")
		cmd.Stdout = Lines(100, func(line string, _ bool) {
			pid, _ := strconv.Atoi(line)
			handle, _ := windows.OpenProcess(windows.SYNCHRONIZE|windows.PROCESS_TERMINATE, false, uint32(pid))
			opened <- handle
			stop()
		})
		run(ctx, cmd)
		grandchild := <-opened
		defer func() { _, _ = windows.TerminateProcess(grandchild, 1), windows.CloseHandle(grandchild) }()
		event, err := windows.WaitForSingleObject(grandchild, 2000)
		require.NoError(t, err)
		return event != windows.WAIT_OBJECT_0
	}
	require.True(t, survives(func(ctx context.Context, cmd *exec.Cmd) {
		plain := exec.CommandContext(ctx, cmd.Path, cmd.Args[1:]...)
		plain.Stdout, plain.WaitDelay = cmd.Stdout, time.Millisecond
		require.Error(t, plain.Run())
	}), "os/exec leaves it")
	require.False(t, survives(func(ctx context.Context, cmd *exec.Cmd) {
		result, err := Run(ctx, cmd, Options{Grace: 100 * time.Millisecond})
		require.ErrorIs(t, err, context.Canceled)
		require.True(t, result.Canceled && result.Killed && !result.Survivors, "%+v", result)
	}))
}

func TestWhatWindowsLacksIsRefused(t *testing.T) {
	for _, opts := range []Options{{Watchdog: true}, {MaxMemory: 1 << 30}} {
		cmd := testkit.Helper("exit")
		_, err := Run(t.Context(), cmd, opts)
		require.ErrorIs(t, err, errors.ErrUnsupported)
		require.Nil(t, cmd.Process)
	}
}
