package tfrun_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/tfrun"
)

func Example() {
	cache, err := os.UserCacheDir()
	if err != nil {
		log.Fatal(err)
	}
	runner, err := tfrun.Open(filepath.Join(cache, "procsafe"), tfrun.Options{Exec: execx.Options{Timeout: time.Hour}})
	if err != nil {
		log.Fatal(err)
	}
	for _, args := range [][]string{{"init"}, {"plan", "-out=tfplan"}, {"apply", "tfplan"}} {
		if _, err := runner.Run(context.Background(), "", func() *exec.Cmd {
			cmd := exec.Command("terraform", args...)
			cmd.Dir, cmd.Stdout, cmd.Stderr = "infra/prod", os.Stdout, os.Stderr
			return cmd
		}); err != nil {
			log.Fatal(err)
		}
	}
}

// A controller tells a refusal that needs a person from a failure of the tool.
func ExampleRunner_Run() {
	runner, err := tfrun.Open("data", tfrun.Options{})
	if err != nil {
		log.Fatal(err)
	}
	report, err := runner.Run(context.Background(), "", func() *exec.Cmd {
		return exec.Command("terraform", "-chdir=infra/prod", "apply", "-auto-approve")
	})
	switch {
	case errors.Is(err, tfrun.ErrUnfinished):
		fmt.Println("run init first")
	case errors.Is(err, statelock.ErrLocked):
		fmt.Println("locked by", report.State.Lock.Who, "and kept, since", report.State.Decision.Reason)
	case errors.Is(err, statelock.ErrUnsavedState):
		fmt.Println("give this ID to runner.Guard().Push:", report.State.UnsavedID)
	case errors.Is(err, statelock.ErrUnsavedResources):
		fmt.Println("add these to the root module:", report.State.KilledApply.Imports())
	case err != nil:
		fmt.Println(err, "with exit code", report.Result.ExitCode)
	}
}
