// Command pull-request brings a directory to the merge of a pull request, as
// Atlantis does, from whatever state a killed run has left. It prints the merge.
//
//	pull-request DIR BASE_URL BASE_BRANCH HEAD_URL HEAD_COMMIT
package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/gitguard"
)

// A pullRequest is what a webhook tells. Its head may be in a fork.
type pullRequest struct{ baseURL, baseBranch, headURL, headCommit string }

func main() {
	log.SetFlags(0)
	args := os.Args[1:]
	if len(args) != 5 || slices.Contains(args, "") {
		log.Fatal("usage: pull-request DIR BASE_URL BASE_BRANCH HEAD_URL HEAD_COMMIT")
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	pull := pullRequest{baseURL: args[1], baseBranch: args[2], headURL: args[3], headCommit: args[4]}
	commit, err := checkOut(ctx, args[0], pull)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(commit)
}

func checkOut(ctx context.Context, dir string, pull pullRequest) (string, error) {
	repo, err := gitguard.Open(dir, gitguard.Options{})
	if err != nil {
		return "", err
	}
	source := gitguard.Source{
		URL: pull.baseURL, Rev: "refs/heads/" + pull.baseBranch, // else a tag could win
		MergeURL: pull.headURL, Merge: pull.headCommit,
		Depth: 1, Branch: pull.baseBranch,
	}
	if !hasMerged(ctx, repo, pull.headCommit) {
		// First, so that no kill leaves old plans beside new code.
		if err := removePlans(dir); err != nil {
			return "", err
		}
		source.Discard = true
	}
	commit, err := repo.Sync(ctx, source)
	if errors.Is(err, gitguard.ErrLocalChanges) && !source.Discard {
		source.Discard = true // the base moved under a hook's edit
		return repo.Sync(ctx, source)
	}
	return commit, err
}

// hasMerged reports whether the checkout is a merge of head, which Bitbucket abbreviates.
// A missing or damaged repository is not.
func hasMerged(ctx context.Context, repo *gitguard.Repo, head string) bool {
	merged, err := repo.Git(ctx, "rev-parse", "--verify", "HEAD^2")
	return err == nil && strings.HasPrefix(merged, head)
}

// removePlans needs no git, so it also works in a repository that only Sync can mend.
func removePlans(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".terraform", ".terragrunt-cache"}, entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && filepath.Ext(path) == ".tfplan":
			return os.Remove(path)
		}
		return nil
	})
}
