package gitguard

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/procsafe/procsafe/gitguard/internal/checkout"
	"github.com/procsafe/procsafe/internal/gitmirror"
	"github.com/procsafe/procsafe/lockfile"
)

// A goal is what one tree is to become. A submodule's names only a commit. Its URLs have no login.
type goal struct {
	Source
	login, forkLogin checkout.Login
	remote           checkout.Remote
	cone             checkout.Cone

	offer *checkout.Offer // what the remote has said, once it has been asked
}

// look asks the remote once for each attempt.
func (g *goal) look(ctx context.Context, t checkout.Tree) error {
	if g.offer != nil {
		return nil
	}
	offer, err := checkout.Look(ctx, t, g.Rev, g.MergeURL, g.Merge)
	if err == nil {
		g.offer = &offer
	}
	return err
}

// String has all that the result depends on. Of the mode, that is whether tags move.
func (g *goal) String() string {
	return fmt.Sprintf("%q %q %q %d %t %t %t %q %v",
		g.URL, g.MergeURL, g.Branch, g.Depth, g.Submodules, g.Tags, g.mode() > checkout.Keep, g.cone, *g.offer)
}

func (r *Repo) goalOf(src Source) (want *goal, err error) {
	want = &goal{}
	if want.Source, err = src.normalized(); err != nil {
		return nil, err
	}
	var urlErr, forkErr error
	want.URL, want.login, urlErr = checkout.SplitLogin(want.URL)
	want.MergeURL, want.forkLogin, forkErr = checkout.SplitLogin(want.MergeURL)
	want.cone, err = coneOf(r.opts.Sparse)
	want.remote = checkout.Remote{URL: want.URL, Depth: want.Depth, NoBlobs: want.cone != nil}
	if r.opts.Mirrors != "" {
		want.remote.Mirrors = &gitmirror.Store{Dir: r.opts.Mirrors, Log: r.log}
	}
	return want, errors.Join(urlErr, forkErr, err)
}

func (r *Repo) topTree(at location, turn *lockfile.Lock, want *goal) checkout.Tree {
	env := r.opts.Env
	if env == nil {
		env = os.Environ()
	}
	return checkout.Tree{
		Layout: at.Layout, Dir: at.dir, Name: ".", Mode: want.mode(), WithSubmodules: want.Submodules,
		Guard: guard{r, at, turn}, Log: r.log, Lease: at.lease,
		Env: mergeEnv(env, r.addedEnv), Logins: []checkout.Login{want.login, want.forkLogin},
	}
}
