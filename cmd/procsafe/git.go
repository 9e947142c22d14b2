package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/procsafe/procsafe/gitguard"
)

var gitScanCommand = command{
	name:     "git scan",
	operands: []string{"DIR"},
	summary:  "Say which of a repository's lock files are live, stale or unknown",
	details:  "DIR is the top of a work tree, or a bare repository. Nothing is changed.",
	example:  "procsafe git scan /data/repos/infra",
	define:   func(flags *flag.FlagSet) action { return defineGitFlags(flags).scan },
}

var gitCleanCommand = command{
	name:     "git clean",
	operands: []string{"DIR"},
	summary:  "Remove a repository's stale lock files",
	details: "A lock that a running git may hold is never removed. One that nothing explains is kept\n" +
		"until it is older than -stale-after. If any lock is kept, the exit code is 1.",
	example: "procsafe git clean /data/repos/infra",
	define:  func(flags *flag.FlagSet) action { return defineGitFlags(flags).clean },
}

type gitFlags struct{ gitguard.Options }

func defineGitFlags(flags *flag.FlagSet) *gitFlags {
	g := new(gitFlags)
	flags.BoolVar(&g.Exclusive, "exclusive", false, "declare that no git in another container or on another host uses the repository")
	durationFlag(flags, &g.StaleAfter, "stale-after", "the `age` at which a lock that is not live is stale (default 15m)")
	flags.StringVar(&g.LeasePath, "lease", "", "the lease `file`, if the runner sets gitguard's LeasePath")
	return g
}

type gitReport struct {
	Locks []gitLock `json:"locks"`
}

type gitLock struct {
	Path    string `json:"path"`
	Verdict string `json:"verdict"`
	Reason  string `json:"reason"`
	Removed bool   `json:"removed"`
}

func (r *gitReport) add(locks []gitguard.Lock, removed bool) {
	r.Locks = slices.Grow(r.Locks, 1) // so that JSON has a list
	for _, lock := range locks {
		r.Locks = append(r.Locks, gitLock{lock.Path, lock.Verdict.String(), lock.Reason, removed})
	}
}

func (r *gitReport) print(s screen) {
	s.section("", "No lock files.", []string{"LOCK", "VERDICT", "REMOVED", "REASON"},
		rows(r.Locks, func(lock gitLock) []string {
			return []string{lock.Path, lock.Verdict, yesOrNo(lock.Removed), lock.Reason}
		}))
}

// open refuses a mistyped path, which gitguard would call free of locks.
func (g *gitFlags) open(dir string, stderr screen) (*gitguard.Repo, error) {
	exists := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return !os.IsNotExist(err)
	}
	if !exists(".git") && !exists("objects") {
		return nil, refusal{fmt.Errorf("%s is not the top of a git repository", dir),
			[]way{{"To find the top of the one that it is in:", "git -C " + shellWord(dir) + " rev-parse --show-toplevel"}}}
	}
	log := newNotices(stderr)
	log.isAlone = true
	g.Logger = slog.New(log)
	return gitguard.Open(dir, g.Options)
}

func (g *gitFlags) scan(ctx context.Context, operands []string, stderr screen) (report, error) {
	repo, err := g.open(operands[0], stderr)
	if err != nil {
		return nil, err
	}
	locks, err := repo.Scan(ctx)
	if err != nil {
		return nil, err
	}
	found := new(gitReport)
	found.add(locks, false)
	return found, nil
}

func (g *gitFlags) clean(ctx context.Context, operands []string, stderr screen) (report, error) {
	repo, err := g.open(operands[0], stderr)
	if err != nil {
		return nil, err
	}
	cleaned, err := repo.Clean(ctx)
	done := new(gitReport)
	done.add(cleaned.Removed, true)
	done.add(cleaned.Kept, false)
	if err != nil || len(cleaned.Kept) == 0 {
		return done, err
	}

	advice, again := "Once the running git has ended:", []string{"git", "clean"}
	if !slices.ContainsFunc(cleaned.Kept, func(lock gitguard.Lock) bool { return lock.Verdict == gitguard.Live }) {
		advice, again = "If no git in another container or on another host uses the repository:", append(again, "-exclusive")
	}
	if g.LeasePath != "" {
		again = append(again, "-lease", g.LeasePath)
	}
	dir, _ := filepath.Abs(operands[0]) // gitguard has just done the same
	next := way{advice, commandLine{args: append(again, dir), anywhere: true}.String()}
	return done, withWays(fmt.Errorf("lock files kept: %d", len(cleaned.Kept)), next)
}
