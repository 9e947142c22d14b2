package forecast

import (
	"slices"
	"sync"
	"time"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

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
