package gitguard_test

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
	"github.com/procsafe/procsafe/gitguard"
)

// Sync makes a checkout, and with Discard brings it back to the revision later.
func ExampleRepo_Sync() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	opts := gitguard.Options{
		Exec: execx.Options{Timeout: 5 * time.Minute},
		Env:  []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull},
	}
	source := gitguard.Source{URL: exampleRemote(filepath.Join(dir, "remote"), opts), Rev: "main", Discard: true}

	checkout := filepath.Join(dir, "checkout")
	repo, err := gitguard.Open(checkout, opts)
	if err != nil {
		fmt.Println(err)
		return
	}
	for range 2 {
		if _, err := repo.Sync(ctx, source); err != nil {
			fmt.Println(err)
		}
		text, _ := os.ReadFile(filepath.Join(checkout, "main.tf"))
		fmt.Println(string(text))
		_ = os.WriteFile(filepath.Join(checkout, "main.tf"), []byte("# edited"), 0o666)
	}

	// An error is safe to post anywhere. Git's own words are in the Stderr of a *gitguard.Error.
	source.Rev = "misspelt"
	_, err = repo.Sync(ctx, source)
	fmt.Println(errors.Is(err, gitguard.ErrNoRevision))
	// Output:
	// # committed
	// # committed
	// true
}

// exampleRemote makes a repository with one commit, and returns its URL.
func exampleRemote(dir string, opts gitguard.Options) string {
	remote, err := gitguard.Open(dir, opts)
	err = errors.Join(err, os.Mkdir(dir, 0o777), os.WriteFile(filepath.Join(dir, "main.tf"), []byte("# committed"), 0o666))
	for _, args := range [][]string{
		{"init", "--initial-branch=main"},
		{"add", "."},
		{"-c", "user.name=Example", "-c", "user.email=example@example.com", "commit", "-m", "Begin"},
	} {
		if err == nil {
			_, err = remote.Git(context.Background(), args...)
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	return dir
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
