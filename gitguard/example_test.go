package gitguard_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard"
)

func ExampleRepo_Sync() {
	repo, err := gitguard.Open("/data/repos/infra", gitguard.Options{
		Exec:   execx.Options{Timeout: 5 * time.Minute},
		Logger: slog.Default(),
	})
	if err != nil {
		log.Fatal(err)
	}
	commit, err := repo.Sync(context.Background(), gitguard.Source{
		URL: "https://git.example.com/infra.git", Rev: "refs/pull/1/head", Depth: 1, Force: true,
	})
	var failed *gitguard.Error
	if errors.As(err, &failed) {
		// The error is safe to post anywhere. Git's output is for the operator.
		log.Fatalf("%v\n%s", err, failed.Stderr)
	}
	fmt.Println(commit)
}

func ExampleRepo_Run() {
	repo, err := gitguard.Open("/data/repos/infra", gitguard.Options{})
	if err != nil {
		log.Fatal(err)
	}
	cmd := exec.Command("git", "log", "--oneline")
	cmd.Stdout = os.Stdout
	if result, err := repo.Run(context.Background(), cmd); err != nil {
		log.Fatal(err, result.ExitCode)
	}
}

// A lock that no command of this package explains is kept, until it is old or
// the caller rules out a hidden git.
func ExampleRepo_Clean() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	env := []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}

	cautious, _ := gitguard.Open(dir, gitguard.Options{Env: env})
	if _, err := cautious.Git(ctx, "init"); err != nil {
		fmt.Println(err)
	}
	if err := os.WriteFile(filepath.Join(dir, ".git", "index.lock"), nil, 0o666); err != nil {
		fmt.Println(err)
	}
	report, _ := cautious.Clean(ctx)
	for _, lock := range report.Kept {
		fmt.Println("kept", filepath.Base(lock.Path), "as", lock.Verdict)
	}

	alone, _ := gitguard.Open(dir, gitguard.Options{Exclusive: true})
	report, _ = alone.Clean(ctx)
	for _, lock := range report.Removed {
		fmt.Println("removed", filepath.Base(lock.Path), "as", lock.Verdict)
	}
	// Output:
	// kept index.lock as unknown
	// removed index.lock as stale
}
