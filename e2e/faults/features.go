package main

import (
	"errors"
	"fmt"

	"github.com/procsafe/procsafe/gitguard"
)

var pullRequest = tree{"proposed.tf": lines("proposed")}

func publishPullRequest(l *lab) {
	git(infra.dir(l.site), "checkout", "one")
	infra.publish(l.site, "pull", infraFiles["one"].with(pullRequest))
}

func merge(base string) step {
	s := infra.sync(gitguard.Source{Rev: base, Merge: "pull", Depth: 1}, nil)
	s.holds = func(l *lab, commit string) error {
		dir := l.volume(checkoutDir)
		parents, err := run(dir, "git", "log", "-1", "--format=%P", commit)
		if want := infra.commit(l.site, base) + " " + infra.commit(l.site, "pull"); err == nil && parents != want {
			err = fmt.Errorf("the merge has the parents %s, want %s", parents, want)
		}
		return errors.Join(err, infraFiles[base].with(pullRequest, untracked).isAllOf(dir), isAt(dir, commit))
	}
	return s
}

// sparse checks out revision two with one of its directories.
func sparse(inside, outside string) step {
	s := infra.syncWith(func(site) gitguard.Options { return gitguard.Options{Sparse: []string{inside}} }, gitguard.Source{Rev: "two"}, nil)
	s.holds = func(l *lab, commit string) error {
		dir := l.volume(checkoutDir)
		return errors.Join(infraFiles["two"].without(outside).with(untracked).isAllOf(dir), isAt(dir, commit))
	}
	return s
}

func mirrored(rev string) step {
	return infra.syncWith(func(s site) gitguard.Options { return gitguard.Options{Mirrors: s.volume("mirrors")} }, gitguard.Source{Rev: rev}, nil)
}
