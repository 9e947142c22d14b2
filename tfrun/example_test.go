package tfrun_test

import (
	"context"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/tfrun"
)

func Example() {
	ctx := context.Background()

	runner, err := tfrun.Open("/data/procsafe", tfrun.Options{Exec: execx.Options{Timeout: time.Hour}})
	if err != nil {
		log.Fatal(err)
	}
	for _, args := range [][]string{{"init"}, {"plan", "-out=tfplan"}, {"apply", "tfplan"}} {
		if _, err := runner.Run(ctx, "", func() *exec.Cmd {
			cmd := exec.Command("terraform", args...)
			cmd.Dir, cmd.Stdout, cmd.Stderr = "infra/prod", os.Stdout, os.Stderr
			return cmd
		}); err != nil {
			log.Fatal(err)
		}
	}
}
