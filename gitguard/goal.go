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

// A step is the method that the caller has called.
type step string

const (
	syncStep  step = "sync"
	fetchStep step = "fetch"
)

// A goal is what one tree is to become. A submodule's names only a commit. Its URLs have no login.
type goal struct {
	Source
	step             step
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

// String has all that the result depends on. The mode says whether tags move.
func (g *goal) String() string {
	return fmt.Sprintf("%s %q %q %q %d %t %t %v %q %v",
		g.step, g.URL, g.MergeURL, g.Branch, g.Depth, g.Submodules, g.Tags, g.mode(), g.cone, *g.offer)
}

// complete checks the caller's Source, and works out the rest.
func (g *goal) complete(r *Repo) (err error) {
	if g.Source, err = g.normalized(); err != nil {
		return err
	}
	var urlErr, forkErr error
	g.URL, g.login, urlErr = checkout.SplitLogin(g.URL)
	g.MergeURL, g.forkLogin, forkErr = checkout.SplitLogin(g.MergeURL)
	g.cone, err = coneOf(r.opts.Sparse)
	g.remote = checkout.Remote{URL: g.URL, Depth: g.Depth, NoBlobs: g.cone != nil, Retain: g.step == fetchStep}
	if r.opts.Mirrors != "" {
		g.remote.Mirrors = &gitmirror.Store{Dir: r.opts.Mirrors, Log: r.log}
	}
	return errors.Join(urlErr, forkErr, err)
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
