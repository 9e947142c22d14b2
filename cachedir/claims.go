package cachedir

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/lockfile"
)

// Claims make one init fetch a package while the others that need it wait.
// They change the number of downloads, and never what an init installs.

// A want is something that this init may have to fetch.
type want struct {
	name  string // of a provider, or "" for whatever a remote module needs
	locks []claim
	// mark is set by an init that has dealt with the want. Those that waited
	// for it then have nothing more to gain, and all go ahead.
	mark store.Key
	// scouting means that the store probably has the package, and this init
	// only goes first in case there is a newer release.
	scouting bool
	// fetching is set once the tool is seen to download it.
	fetching bool
}

type claim struct {
	key     store.Key
	shared  bool
	subject string
}

func (a *attempt) wantFor(need need, seeds []seed) (want, bool) {
	if a.isHelper || !a.shares() || !a.canBeServed(need) {
		return want{}, false
	}
	w := want{name: need.name}
	anyVersion := claim{key: store.NewKey("provider", need.name), subject: need.name}
	identity := []string{a.settings.Key, need.name, need.exact}
	switch {
	case need.exact != "" && len(seeds) > 0:
		return want{}, false
	case need.exact != "":
		for _, address := range tfconfig.Addresses(need.name) {
			if a.ws.hasOwn(store.Slot{Address: address, Version: need.locked, Platform: store.Platform}) && need.exact == need.locked {
				return want{}, false
			}
			identity = append(identity, a.ws.before.HashesOf(address, need.exact)...)
		}
		anyVersion.shared = true
		w.locks = []claim{anyVersion, {key: store.NewKey("release", need.name, need.exact), subject: need.name + " " + need.exact}}
	case len(seeds) == 0:
		identity = append(identity, need.constraints)
		w.locks = []claim{anyVersion}
	default:
		identity = append(identity, need.constraints)
		w.locks, w.scouting = []claim{{key: store.NewKey("scout", identity...), subject: need.name}}, true
	}
	w.mark = store.NewKey("done", identity...)
	return w, true
}

// canBeServed reports whether another init's download could spare this one's.
// Without replay that takes an h1 in the lock file.
func (a *attempt) canBeServed(need need) bool {
	if a.replays() {
		return true
	}
	canMatch := false
	for _, address := range tfconfig.Addresses(need.name) {
		if a.store.Packages(store.Slot{Address: address, Version: need.locked, Platform: store.Platform}) != nil {
			return false
		}
		canMatch = canMatch || slices.ContainsFunc(a.ws.before.Entries[address].Hashes, func(hash string) bool { return strings.HasPrefix(hash, "h1:") })
	}
	return canMatch
}

// wantsForModules stands in for the providers of remote modules. A lock file
// probably lists them already.
func (a *attempt) wantsForModules() (wants []want) {
	for _, source := range a.forecast.config.Unread {
		wants = append(wants, want{
			locks:    []claim{{key: store.NewKey("module", source), subject: "those of a remote module"}},
			mark:     store.NewKey("done", a.settings.Key, source),
			scouting: len(a.ws.before.Entries) > 0 && !a.upgrading(),
		})
	}
	return wants
}

// claimAndSeed returns with the stage seeded and a claim on all that is still
// wanted. It holds nothing while it waits, so one stalled download never makes
// a chain of waiters.
func (a *attempt) claimAndSeed(ctx context.Context) error {
	for planted := false; !planted; {
		var busy *claim
		err := a.store.WithoutPrune(ctx, func(ctx context.Context) (err error) {
			seeds, wants := a.survey(ctx)
			var took bool
			took, busy, err = a.claims.tryFor(ctx, wants, a.forecast.config.Unread, a.claimOptions())
			// A new claim's last holder may have published since the survey.
			if planted = !took && busy == nil && err == nil; planted {
				a.plant(ctx, seeds)
			}
			return err
		})
		switch {
		case err != nil:
			return err
		case busy != nil:
			if err := a.await(ctx, *busy); err != nil {
				return err
			}
			a.readWorkspace()
		case !planted:
			a.prefetch(ctx)
		}
	}
	return nil
}

func (a *attempt) claimOptions() lockfile.Options {
	return lockfile.Options{Purpose: "init in " + a.inv.Dir}
}

// await gives up all claims, and returns with the busy one.
func (a *attempt) await(ctx context.Context, busy claim) error {
	if len(a.claims.held) > 0 {
		a.claims.releaseAll()
		// Two inits that each hold what the other lacks must not swap for ever.
		time.Sleep(rand.N(2 * time.Millisecond))
	}
	a.store.Mark(busy.awaitedMark())
	opts, waited := a.waitOptions(ctx, "waiting for another init to fetch a provider", slog.String("provider", busy.subject))
	defer waited()
	opts.Purpose = a.claimOptions().Purpose
	return a.claims.take(ctx, busy, opts)
}

// claims are the locks that an attempt holds for its wants.
type claims struct {
	store *store.Store
	wants []want
	held  map[claim]*lockfile.Lock
	// bundle is a claim on the whole set of wants and remote modules. It keeps back
	// the inits that want the very same when the single claims have to be given up.
	bundle []claim
}

// tryFor takes the locks for wants without waiting, and gives up all others.
func (c *claims) tryFor(ctx context.Context, wants []want, modules []string, opts lockfile.Options) (took bool, busy *claim, err error) {
	c.wants, c.bundle = wants, nil
	if len(wants) > 1 || len(wants) == 1 && len(modules) > 0 {
		keys := slices.Clone(modules)
		var subjects []string
		for _, w := range wants {
			last := w.locks[len(w.locks)-1]
			keys, subjects = append(keys, string(last.key)), append(subjects, last.subject)
		}
		c.bundle = []claim{{key: store.NewKey("bundle", keys...), subject: strings.Join(slices.Compact(subjects), ", ")}}
	}
	c.releaseUnwanted()
	opts.NoWait = true
	for _, needed := range c.needed() {
		if c.held[needed] != nil {
			continue
		}
		if err := c.take(ctx, needed, opts); errors.Is(err, lockfile.ErrLocked) {
			return took, &needed, nil
		} else if err != nil {
			return took, nil, err
		}
		took = true
	}
	return took, nil, nil
}

func (c *claims) take(ctx context.Context, wanted claim, opts lockfile.Options) error {
	opts.Shared = wanted.shared
	lock, err := c.store.Lock(ctx, wanted.key, opts)
	if err != nil {
		return err
	}
	if c.held == nil {
		c.held = map[claim]*lockfile.Lock{}
	}
	c.held[wanted] = lock
	return nil
}

func (c *claims) needed() []claim {
	needed := slices.Clone(c.bundle)
	for _, w := range c.wants {
		needed = append(needed, w.locks...)
	}
	return needed
}

// releaseUnwanted frees the bundle last, so that who waits for it finds the
// rest free.
func (c *claims) releaseUnwanted() {
	needed := c.needed()
	for _, bundles := range []bool{false, true} {
		for held, lock := range c.held {
			if strings.HasPrefix(string(held.key), "bundle") == bundles && !slices.Contains(needed, held) {
				_ = lock.Release() // an emptied cache is noticed elsewhere
				delete(c.held, held)
			}
		}
	}
}

// yield gives up the wants that done selects. A scout's followers then go ahead.
func (c *claims) yield(done func(want) bool, keepBundle bool) {
	before := len(c.wants)
	c.wants = slices.DeleteFunc(c.wants, func(w want) bool {
		if !done(w) {
			return false
		}
		if w.scouting && !w.fetching {
			c.store.Mark(w.mark)
		}
		return true
	})
	if len(c.wants) == before {
		return
	}
	if !keepBundle {
		c.bundle = nil
	}
	c.releaseUnwanted()
}

// settle ends the claims of an attempt that has run. After a failed download,
// the next in line tries alone.
func (c *claims) settle(succeeded bool) {
	for _, w := range c.wants {
		if succeeded || w.scouting && !w.fetching {
			c.store.Mark(w.mark)
		}
	}
	c.releaseAll()
}

func (c *claims) releaseAll() {
	c.wants, c.bundle = nil, nil
	c.releaseUnwanted()
}
