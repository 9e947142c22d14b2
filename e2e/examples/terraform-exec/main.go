// Command terraform-exec inits, plans and applies a root module through
// hashicorp/terraform-exec, with all of procsafe's protection. The program needs
// no procsafe package: it names the stand-in, a link to procsafe, as its tool.
// The PROCSAFE_ variables of its environment are the settings.
//
//	terraform-exec /usr/local/lib/procsafe/bin/terraform ROOT
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/hashicorp/terraform-exec/tfexec"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: terraform-exec STAND_IN ROOT")
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := run(ctx, os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, standIn, root string) error {
	tf, err := tfexec.NewTerraform(root, standIn)
	if err != nil {
		return err
	}
	tf.SetStdout(os.Stdout)
	tf.SetStderr(os.Stderr) // procsafe says there what it has released or kept

	// The stand-in gives an interrupted apply five minutes to save its state.
	// terraform-exec would kill it after one.
	if err := tf.SetWaitDelay(6 * time.Minute); err != nil {
		return err
	}

	if err := tf.Init(ctx); err != nil {
		return err
	}
	changes, err := tf.Plan(ctx, tfexec.Out("tfplan"))
	if err != nil || !changes {
		return err
	}
	return tf.Apply(ctx, tfexec.DirOrPlan("tfplan"))
}
