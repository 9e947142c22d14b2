package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/procsafe/procsafe/gitguard"
)

const (
	infra   remote = "infra"
	library remote = "library" // the submodule of platform
	// platform has the files of infra, and the submodule.
	platform remote = "platform"

	checkoutDir  = "checkout"
	submoduleDir = "vendor/library"
)

// Between them, the revisions change, add and delete files, and turn a file into
// a directory and back. Each is a branch.
var (
	revisions = []string{"one", "two", "three"}

	unchanged  = tree{".gitignore": "*.tfstate\n", "variables.tf": "variable\n"}
	infraFiles = map[string]tree{
		"one": unchanged.with(tree{"main.tf": lines("one"), "old.tf": "old\n", "net": "a file\n"}),
		"two": unchanged.with(tree{
			"main.tf": lines("two"), "net/vpc.tf": "vpc\n", "app/new.tf": lines("new"), "run.sh": "#!/bin/sh\n", "link.tf": "-> main.tf",
		}),
		"three": unchanged.with(tree{"main.tf": lines("three"), "old.tf": "old\n", "net": "a file again\n"}),
	}
	libraryFiles = map[string]tree{
		"one":   unchanged.with(tree{"lib.tf": lines("lib one"), "old.tf": "old\n"}),
		"two":   unchanged.with(tree{"lib.tf": lines("lib two"), "new.tf": "new\n"}),
		"three": unchanged.with(tree{"lib.tf": lines("lib three")}),
	}
	gitmodules = tree{".gitmodules": "[submodule \"library\"]\n\tpath = " + submoduleDir + "\n\turl = ../library\n"}

	// What a person makes in a checkout.
	edit      = tree{"variables.tf": "edited\n"}
	untracked = tree{"plan.out": "a plan\n", "terraform.tfstate": "the only copy\n"}
	handiwork = edit.with(untracked)
	// Revision two changes this file.
	editInTheWay = tree{"main.tf": "edited\n"}
)

func syncScenarios() []scenario {
	type source = gitguard.Source
	inBoth := handiwork.with(handiwork.under(submoduleDir))
	return []scenario{
		{name: "sync/first", prepare: infra.fill, first: infra.sync(source{Rev: "two"}, nil)},
		{name: "sync/first-forced", prepare: infra.fill, first: infra.sync(source{Rev: "two", Force: true, Depth: 1}, nil)},
		{
			name: "sync/later", prepare: infra.checkedOut(handiwork),
			first: infra.sync(source{Rev: "two"}, handiwork), kept: inCheckout(handiwork),
		},
		{name: "sync/later-forced", prepare: infra.checkedOut(handiwork), first: infra.sync(source{Rev: "two", Force: true}, nil)},
		{
			name: "sync/moved-on", prepare: then(infra.checkedOut(handiwork), commitLocally),
			first: infra.sync(source{Rev: "two"}, handiwork), next: infra.sync(source{Rev: "three"}, handiwork),
			kept: all(inCheckout(handiwork), localCommitIsHeld),
		},
		{
			name: "sync/in-the-way", prepare: infra.checkedOut(editInTheWay),
			first: refused(infra.sync(source{Rev: "two"}, nil), gitguard.ErrLocalChanges), kept: inCheckout(editInTheWay),
		},
		{
			name:    "sync/after-kill",
			prepare: then(infra.checkedOut(handiwork), func(l *lab) { l.crash("open", checkoutDir+"/net/vpc.tf") }),
			earlier: infra.sync(source{Rev: "two"}, nil),
			first:   infra.sync(source{Rev: "three"}, handiwork), kept: inCheckout(handiwork),
		},
		{name: "sync/submodule-first", prepare: platform.fill, first: platform.sync(source{Rev: "two"}, nil)},
		{
			name: "sync/submodule-later", prepare: platform.checkedOut(inBoth),
			first: platform.sync(source{Rev: "two"}, inBoth), kept: inCheckout(inBoth),
		},
		{name: "sync/submodule-forced", prepare: platform.checkedOut(inBoth), first: platform.sync(source{Rev: "two", Force: true}, nil)},
		{
			name: "sync/discard", prepare: infra.checkedOut(handiwork.with(editInTheWay)),
			first: infra.sync(source{Rev: "two", Discard: true, Branch: "work", Tags: true}, untracked), kept: inCheckout(untracked),
		},
		{
			name: "sync/merge", prepare: then(infra.checkedOut(untracked), publishPullRequest),
			first: merge("two"), next: merge("three"), kept: inCheckout(untracked),
		},
		{
			name: "sync/sparse", prepare: infra.checkedOut(untracked),
			first: sparse("app", "net"), next: sparse("net", "app"), kept: inCheckout(untracked),
		},
		{name: "sync/mirror-cold", prepare: infra.fill, first: mirrored("two")},
		{
			name: "sync/mirror-warm",
			prepare: then(infra.fill, func(l *lab) {
				must(mirrored("one").call(context.Background(), l.site))
				mustDo(os.RemoveAll(l.volume(checkoutDir)))
			}),
			first: mirrored("two"),
		},
		{
			name: "sync/rebuild", prepare: then(infra.checkedOut(untracked), func(l *lab) { tree{".git/config": "\x00\x00"}.write(l.volume(checkoutDir)) }),
			first: infra.sync(source{Rev: "two", Discard: true}, untracked), kept: inCheckout(untracked),
		},
		{name: "plain/git", plain: true, prepare: infra.checkedOut(handiwork), first: plainCheckout("two"), kept: inCheckout(handiwork)},
	}
}

// fill publishes the revisions of infra or platform.
func (r remote) fill(l *lab) {
	for _, rev := range revisions {
		if r == infra {
			r.publish(l.site, rev, infraFiles[rev])
			continue
		}
		library.publish(l.site, rev, libraryFiles[rev])
		r.publish(l.site, rev, infraFiles[rev].with(gitmodules))
		r.link(l.site, submoduleDir, library, rev)
	}
}

// files is what a checkout of infra or platform holds.
func (r remote) files(rev string) tree {
	if r == infra {
		return infraFiles[rev]
	}
	return infraFiles[rev].with(gitmodules, libraryFiles[rev].under(submoduleDir))
}

// checkedOut prepares a checkout of revision one, in which a person has worked.
func (r remote) checkedOut(work tree) func(*lab) {
	return func(l *lab) {
		r.fill(l)
		must(r.sync(gitguard.Source{Rev: "one"}, nil).call(context.Background(), l.site))
		work.write(l.volume(checkoutDir))
	}
}

// openRepo never takes a lock's age for evidence, so a lost record shows.
func openRepo(s site, opts gitguard.Options) (*gitguard.Repo, error) {
	opts.StaleAfter, opts.Retry = -1, quickRetry
	return gitguard.Open(s.volume(checkoutDir), opts)
}

// sync is a Sync that leaves the revision's files and the spared ones.
func (r remote) sync(src gitguard.Source, spared tree) step {
	return r.syncWith(func(site) gitguard.Options { return gitguard.Options{} }, src, spared)
}

func (r remote) syncWith(opts func(site) gitguard.Options, src gitguard.Source, spared tree) step {
	return step{
		durable: true,
		call: func(ctx context.Context, s site) (string, error) {
			repo, err := openRepo(s, opts(s))
			if err != nil {
				return "", err
			}
			src.URL, src.Submodules = r.url(s), r == platform
			return repo.Sync(ctx, src)
		},
		holds: func(l *lab, commit string) error {
			if want := r.commit(l.site, src.Rev); commit != want {
				return fmt.Errorf("it returned commit %s, want %s", commit, want)
			}
			err := errors.Join(r.files(src.Rev).with(spared).isAllOf(l.volume(checkoutDir)), isAt(l.volume(checkoutDir), commit))
			if r == platform {
				err = errors.Join(err, isAt(l.volume(checkoutDir, submoduleDir), library.commit(l.site, src.Rev)))
			}
			return err
		},
	}
}

// isAt checks that HEAD and the index have the commit.
func isAt(dir, commit string) error {
	status, err := run(dir, "git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no", "--ignore-submodules=dirty")
	if err != nil {
		return err
	}
	for line := range strings.Lines(status) {
		isHead := strings.HasPrefix(line, "# branch.oid ")
		isStaged := !strings.HasPrefix(line, "#") && !strings.HasPrefix(line, "1 .")
		if isStaged || isHead && !strings.Contains(line, commit) {
			return fmt.Errorf("%s is not at %s: %s", dir, commit, line)
		}
	}
	return nil
}

const refusal = "refused"

// refused is a step that must not go through. Its refusal, an error that
// matches want, counts as its success.
func refused(s step, want error) step {
	return step{
		call: func(ctx context.Context, at site) (string, error) {
			result, err := s.call(ctx, at)
			if errors.Is(err, want) {
				return refusal, nil
			}
			return result, err
		},
		holds: func(_ *lab, result string) error {
			if result != refusal {
				return errors.New("it went through, and should have been refused")
			}
			return nil
		},
	}
}

// plainCheckout is what a runner does without the library.
func plainCheckout(rev string) step {
	s := infra.sync(gitguard.Source{Rev: rev}, handiwork)
	s.call = func(_ context.Context, at site) (string, error) {
		for _, args := range [][]string{{"fetch", "origin", rev}, {"checkout", "--detach", "FETCH_HEAD"}} {
			if _, err := run(at.volume(checkoutDir), "git", args...); err != nil {
				return "", err
			}
		}
		return run(at.volume(checkoutDir), "git", "rev-parse", "HEAD")
	}
	return s
}

func inCheckout(files tree) func(*lab) error {
	return func(l *lab) error { return files.isIn(l.volume(checkoutDir)) }
}

// commitLocally leaves a commit that only the detached HEAD holds.
func commitLocally(l *lab) {
	git(l.volume(checkoutDir), "commit", "--allow-empty", "--message", "local")
	tree{"local-commit": git(l.volume(checkoutDir), "rev-parse", "HEAD")}.write(l.safe())
}

// localCommitIsHeld passes while a power cut leaves git unable to answer: it is
// asked again once the next Sync has mended the repository.
func localCommitIsHeld(l *lab) error {
	commit := string(must(os.ReadFile(l.safe("local-commit"))))
	held, err := run(l.volume(checkoutDir), "git", "rev-list", "--all")
	if err == nil && !strings.Contains(held, commit) {
		return fmt.Errorf("no ref holds the local commit %s", commit)
	}
	return nil
}
