package forecast

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
	"github.com/procsafe/procsafe/lockfile"
)

// A Download is something that an init may have to fetch.
type Download struct {
	provider string // "" for whatever a remote module requires
	locks    []lock

	// done is touched by an init that has made the download. If the result does
	// not serve those that waited, waiting for each other would not help them either.
	done shelf.Key
}

type lock struct {
	key     shelf.Key
	shared  bool
	subject string // for people
}

// OfRelease is the download of a known version, for a lock file with those hashes.
// Other versions of the provider can be downloaded beside it.
func OfRelease(settings, provider, version string, hashes []string) Download {
	return Download{provider, []lock{
		{key: shelf.NewKey("provider", provider), shared: true, subject: provider},
		{key: shelf.NewKey("release", provider, version), subject: provider + " " + version},
	}, shelf.NewKey("done", append([]string{settings, provider, version}, hashes...)...)}
}

// OfAnyRelease is the download of a version that only the tool can choose.
func OfAnyRelease(settings, provider, constraints string) Download {
	return Download{provider, []lock{{key: shelf.NewKey("provider", provider), subject: provider}},
		shelf.NewKey("done", settings, provider, "", constraints)}
}

// OfModuleProviders stands for the unknown providers of a remote module.
func OfModuleProviders(settings, source string) Download {
	return Download{"", []lock{{key: shelf.NewKey("module", source), subject: "those of a remote module"}},
		shelf.NewKey("done", settings, source)}
}

// A Waiter gives the options with which to wait for the lock of a subject, and a
// function to call when the wait is over.
type Waiter func(subject string) (opts lockfile.Options, done func())

// Claims are the downloads that one init has claimed, each by a lock. They change the number
// of downloads, and never what an init installs. One goroutine at a time may use them.
type Claims struct {
	shelf     shelf.Shelf
	purpose   string
	downloads []Download
	held      map[lock]*lockfile.Lock
	firstSeen map[shelf.Key]time.Time // of each done file; comparing it needs no common clock
}

// NewClaims returns no claims yet. Those who wait for one are shown the purpose.
func NewClaims(locks shelf.Shelf, purpose string) *Claims {
	return &Claims{shelf: locks, purpose: purpose, held: map[lock]*lockfile.Lock{}, firstSeen: map[shelf.Key]time.Time{}}
}

// Take claims the downloads and no others, and reports whether it held them all
// before. If not, the last holder may have stored what was missing: look again,
// and call Take with what is missing then.
//
// It holds nothing while it waits, so a stalled download never makes a chain of
// waiters.
func (c *Claims) Take(ctx context.Context, downloads []Download, wait Waiter) (heldAll bool, err error) {
	c.keep(slices.DeleteFunc(slices.Clone(downloads), c.doneMeanwhile))
	heldAll = true
	for _, needed := range c.locks() {
		if c.held[needed] != nil {
			continue
		}
		heldAll = false
		err := c.acquire(ctx, needed, lockfile.Options{NoWait: true})
		if errors.Is(err, lockfile.ErrLocked) {
			return false, c.await(ctx, needed, wait)
		} else if err != nil {
			return false, err
		}
	}
	return heldAll, nil
}

func (c *Claims) doneMeanwhile(download Download) bool {
	touched := disk.Modified(c.shelf.LockPath(download.done))
	first, seen := c.firstSeen[download.done]
	if !seen {
		c.firstSeen[download.done] = touched
	}
	return seen && !touched.IsZero() && !touched.Equal(first)
}

func (c *Claims) await(ctx context.Context, busy lock, wait Waiter) error {
	if len(c.held) > 0 {
		c.Release()
		time.Sleep(rand.N(swapJitter))
	}
	opts, done := wait(busy.subject)
	defer done()
	return c.acquire(ctx, busy, opts)
}

func (c *Claims) acquire(ctx context.Context, wanted lock, opts lockfile.Options) error {
	opts.Shared, opts.Purpose = wanted.shared, c.purpose
	taken, err := lockfile.Acquire(ctx, c.shelf.LockPath(wanted.key), opts)
	if err == nil {
		c.held[wanted] = taken
	}
	return err
}

func (c *Claims) locks() (locks []lock) {
	for _, download := range c.downloads {
		locks = append(locks, download.locks...)
	}
	return locks
}

// keep releases every lock that the downloads do not need.
func (c *Claims) keep(downloads []Download) {
	c.downloads = downloads
	needed := c.locks()
	for name, held := range c.held {
		if !slices.Contains(needed, name) {
			_ = held.Release() // the init notices an emptied cache by itself
			delete(c.held, name)
		}
	}
}

// Done makes all that wait go ahead together once the claims are released.
// Without it, as after a failure, the next in line tries alone.
func (c *Claims) Done() {
	for _, download := range c.downloads {
		if path := c.shelf.LockPath(download.done); disk.ReplaceUnflushed(path, nil, disk.FileMode) == nil {
			shelf.Use(path)
		}
	}
}

// Release gives up all claims.
func (c *Claims) Release() { c.keep(nil) }

const (
	// swapJitter keeps two inits that each hold what the other lacks from
	// swapping their claims for ever.
	swapJitter = 2 * time.Millisecond

	// watchInterval is short beside a download, and long beside a look at one.
	watchInterval = 50 * time.Millisecond

	// stallPatience is how long one download may stand still before its init gives
	// up its other claims.
	stallPatience = 3 * time.Second

	// silencePatience is the same where the tool has not said what it is doing.
	// Reaching a backend or a git server can take that long.
	silencePatience = 10 * time.Second
)

// Activity is what a running init is seen to do.
type Activity struct {
	// Work changes whenever the tool prints or writes something.
	Work int64
	// Installing names the providers that the tool says it is installing.
	Installing []string
	// Downloading means that it has a provider's zip in its TMPDIR.
	Downloading bool
}

// Watch calls look, on another goroutine, for as long as there are claims, and
// gives up those that a stalled init would make others wait for in vain. Nothing
// else may use the claims until stop has returned.
func (c *Claims) Watch(look func() Activity) (stop func()) {
	quit := make(chan struct{})
	var watching sync.WaitGroup
	watching.Go(func() {
		work, progressed := int64(0), time.Now()
		for len(c.downloads) > 0 && !cmdutil.ClosedWithin(quit, watchInterval) {
			seen := look()
			if seen.Work != work {
				work, progressed = seen.Work, time.Now()
			}
			c.keep(worthWaitingFor(c.downloads, seen, time.Since(progressed)))
		}
	})
	return sync.OnceFunc(func() {
		close(quit)
		watching.Wait()
	})
}

// worthWaitingFor returns the claims that an init keeps when it has been idle for
// so long. A stalled download stays claimed, since another would meet the same server.
func worthWaitingFor(downloads []Download, seen Activity, idle time.Duration) []Download {
	switch {
	case len(seen.Installing) > 0 && idle > stallPatience:
		return slices.DeleteFunc(downloads, func(d Download) bool {
			return d.provider != "" && !slices.Contains(seen.Installing, d.provider)
		})
	case idle > silencePatience && (len(downloads) > 1 || !seen.Downloading):
		return nil
	default:
		return downloads
	}
}
