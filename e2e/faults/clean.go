package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/gitguard"
)

// A file of the work tree that is named like a lock.
var lookalike = tree{"yarn.lock": "not git's\n"}

func cleanScenarios() []scenario {
	fetched := then(infra.checkedOut(lookalike), func(l *lab) { git(l.volume(checkoutDir), "fetch", "origin", "two:two") })
	return []scenario{
		{
			name: "clean/stale", prepare: then(fetched, func(l *lab) { l.crash("open", checkoutDir+"/net/vpc.tf") }),
			earlier: reset(), first: clean(gitguard.Options{}, noLockIsLeft), kept: inCheckout(lookalike),
		},
		{name: "clean/after-git", prepare: fetched, first: reset(), next: clean(gitguard.Options{}, noLockIsLeft), kept: inCheckout(lookalike)},
		{
			// Under Exclusive, only the sight of the process protects its lock.
			name: "clean/live-git", prepare: fetched, start: holdRef(false), live: refIsLocked,
			first: clean(gitguard.Options{Exclusive: true}, refIsLocked), kept: inCheckout(lookalike),
		},
		{
			// This holder is no git that could be seen, so only its lease does.
			name: "clean/live-lease", prepare: fetched, start: holdRef(true), live: refIsLocked,
			first: clean(gitguard.Options{Exclusive: true}, refIsLocked), kept: inCheckout(lookalike),
		},
	}
}

func clean(opts gitguard.Options, holds func(*lab) error) step {
	return step{
		call: func(ctx context.Context, s site) (string, error) {
			repo, err := openRepo(s, opts)
			if err == nil {
				_, err = repo.Clean(ctx)
			}
			return "", err
		},
		holds: func(l *lab, _ string) error { return holds(l) },
	}
}

// reset is a guarded command that takes several locks. What it does to the work
// tree is git's affair: only Sync promises more than git's exit code.
func reset() step {
	return step{
		call: func(ctx context.Context, s site) (string, error) {
			repo, err := openRepo(s, gitguard.Options{})
			if err != nil {
				return "", err
			}
			return repo.Git(ctx, "reset", "--hard", "two")
		},
		holds: func(l *lab, _ string) error { return isAt(l.volume(checkoutDir), infra.commit(l.site, "two")) },
	}
}

func noLockIsLeft(l *lab) error {
	return filepath.WalkDir(l.volume(checkoutDir, ".git"), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".lock") {
			return fmt.Errorf("%s is left", path)
		}
		return err
	})
}

const heldLock = ".git/refs/heads/held.lock"

func refIsLocked(l *lab) error {
	_, err := os.Stat(l.volume(checkoutDir, heldLock))
	return err
}

// holdRef starts a process that holds heldLock until its input ends: a plain
// git, or a shell that runs under the lease.
func holdRef(leased bool) func(*lab) func() {
	return func(l *lab) func() {
		cmd, runner := exec.Command("git", "update-ref", "--stdin"), (*exec.Cmd).Run
		if leased {
			cmd = exec.Command("sh", "-c", ": >"+heldLock+"; echo prepare: ok; cat >/dev/null")
			runner = func(cmd *exec.Cmd) error {
				_, err := must(openRepo(l.site, gitguard.Options{})).Run(context.Background(), cmd)
				return err
			}
		}
		cmd.Dir = l.volume(checkoutDir)
		input, output, ended := must(cmd.StdinPipe()), must(cmd.StdoutPipe()), make(chan error, 1)
		go func() { ended <- runner(cmd) }()
		fmt.Fprint(input, "start\ncreate refs/heads/held HEAD\nprepare\n")
		for replies := bufio.NewScanner(output); replies.Scan(); {
			if replies.Text() == "prepare: ok" {
				break
			}
		}
		return func() { mustDo(errors.Join(input.Close(), <-ended)) }
	}
}
