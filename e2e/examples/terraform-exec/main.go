// Command terraform-exec inits and plans a directory through
// hashicorp/terraform-exec, on a shared cache and with recovery from the state
// lock of a run that was killed.
//
//	terraform-exec TOOL DATA_DIR ROOT
package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hashicorp/terraform-exec/tfexec"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/statelock"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 {
		log.Fatal("usage: terraform-exec TOOL DATA_DIR ROOT")
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := run(ctx, os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, tool, data, root string) error {
	cache, err := cachedir.Open(filepath.Join(data, "cache"), cachedir.Options{})
	if err != nil {
		return err
	}
	guard, err := statelock.Open(filepath.Join(data, "journal"), statelock.Options{
		Policy: statelock.Policy{ForceUnlock: statelock.Auto, AllowRacy: true}, // AllowRacy: for http and s3
		Tool:   tool,
	})
	if err != nil {
		return err
	}

	initReport, err := cache.InitFunc(ctx, cachedir.Workspace{Dir: root}, func(ctx context.Context, extraEnv map[string]string) error {
		// SetEnv lasts, and extraEnv must not: init gets a Terraform of its own.
		tf, err := tfexec.NewTerraform(root, tool)
		if err != nil {
			return err
		}
		if err := tf.SetEnv(environWith(extraEnv)); err != nil {
			return err
		}
		_, err = guard.RunFunc(ctx, root, statelock.Workspace{Dir: root, Args: []string{"init"}}, func(ctx context.Context) error {
			return tf.Init(ctx)
		})
		return err
	})
	if err != nil {
		return err
	}

	tf, err := tfexec.NewTerraform(root, tool)
	if err != nil {
		return err
	}
	var changes bool
	planReport, err := guard.RunFunc(ctx, root, statelock.Workspace{Dir: root, Args: []string{"plan"}}, func(ctx context.Context) (err error) {
		changes, err = tf.Plan(ctx)
		return err
	})
	if err != nil {
		return err
	}
	fmt.Printf("downloaded=%d unlocked=%t changes=%t\n", len(initReport.Downloaded), planReport.Unlocked, changes)
	return nil
}

// environWith leaves out what SetEnv refuses, such as TF_VAR_ and TF_LOG.
func environWith(extra map[string]string) map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	maps.Copy(env, extra)
	return tfexec.CleanEnv(env)
}
