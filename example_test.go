package procsafe_test

import (
	"context"
	"log"
	"os"
	"os/exec"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard"
)

const url = "https://git.example.com/infra.git"

// A runner's whole job: sync, init and plan.
func Example() {
	ctx := context.Background()
	terraform := func(subcommand string) *exec.Cmd {
		cmd := exec.Command("terraform", subcommand, "-input=false")
		cmd.Dir, cmd.Stdout, cmd.Stderr = "data/infra", os.Stdout, os.Stderr
		return cmd
	}

	repo, err := gitguard.Open("data/infra", gitguard.Options{Exec: execx.Options{Timeout: time.Minute}})
	check(err)
	_, err = repo.Sync(ctx, gitguard.Source{URL: url, Rev: "main"}) // mends what a killed git left
	check(err)
	cache, err := cachedir.Open("data/cache", cachedir.Options{})
	check(err)
	_, err = cache.Init(ctx, func() *exec.Cmd { return terraform("init") }) // safe beside other inits and plans
	check(err)
	_, err = execx.Run(ctx, terraform("plan"), execx.TerraformOptions()) // a cancel lets it unlock the state
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
