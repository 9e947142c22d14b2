// Command shutdown runs a command in several directories, and on SIGTERM drains
// the runs before Kubernetes would kill the pod. pod.yaml goes with it.
//
//	shutdown -grace-period 300s -dirs network,database terraform apply -auto-approve
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx"
)

// drain returns the context and options for every run. Once terminating ends,
// runs have a third of the period to finish by themselves. Then they are asked
// to stop, and killed when a tenth of it is left for this process to report.
func drain(terminating context.Context, period time.Duration) (context.Context, execx.Options) {
	ctx, stop := context.WithCancel(context.Background())
	kill := make(chan struct{})
	context.AfterFunc(terminating, func() {
		time.AfterFunc(period/3, stop)
		time.AfterFunc(period-period/10, func() { close(kill) })
	})
	opts := execx.TerraformOptions()
	opts.Grace, opts.Kill = execx.NoEscalation, kill // one deadline for all
	return ctx, opts
}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	flags := flag.NewFlagSet("shutdown", flag.ExitOnError)
	period := flags.Duration("grace-period", 30*time.Second, "the pod's terminationGracePeriodSeconds, less any preStop hook")
	dirs := flags.String("dirs", ".", "comma-separated directories to run the command in")
	parallel := flags.Int("parallel", 4, "how many runs at a time")
	_ = flags.Parse(args) // it exits on an error
	if flags.NArg() == 0 || *parallel < 1 {
		fmt.Fprintln(os.Stderr, "usage: shutdown [-grace-period DURATION] [-dirs DIR,...] [-parallel N] COMMAND [ARG...]")
		return 2
	}
	terminating, release := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer release()
	ctx, opts := drain(terminating, *period)

	var runs sync.WaitGroup
	var exitCode atomic.Int32
	slots := make(chan struct{}, *parallel)
	for dir := range strings.SplitSeq(*dirs, ",") {
		select {
		case slots <- struct{}{}:
		case <-terminating.Done():
		}
		if terminating.Err() != nil {
			fmt.Printf("%s: not started\n", dir)
			exitCode.Store(1)
			continue
		}
		runs.Go(func() {
			defer func() { <-slots }()
			cmd := exec.Command(flags.Arg(0), flags.Args()[1:]...)
			cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
			result, err := execx.Run(ctx, cmd, opts)
			fmt.Printf("%s: %s\n", dir, describe(result, err))
			if err != nil {
				exitCode.Store(1)
			}
		})
	}
	runs.Wait()
	return int(exitCode.Load())
}

func describe(result execx.Result, err error) string {
	switch {
	case result.Killed:
		return "killed; its state may be locked and incomplete"
	case result.Canceled:
		return "stopped gracefully"
	case err != nil:
		return err.Error()
	}
	return "finished"
}
