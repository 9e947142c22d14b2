package cachedir

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
)

const (
	watchInterval = 20 * time.Millisecond

	// scoutPatience bounds what a warm init loses by letting another go first.
	scoutPatience = 3 * time.Second

	// stallPatience is how long a download may make no progress before the
	// other claims of its init are given up.
	stallPatience = 3 * time.Second

	// silencePatience is the same when no download is known to be the cause.
	// Cloning a module is silent too.
	silencePatience = 10 * time.Second
)

// A watcher follows a running tool for an init that others may be waiting for.
// It hashes each download while the tool goes on to the next, and gives up
// claims as soon as they serve nobody. Until stop, it owns claims and hashed.
type watcher struct {
	*attempt
	output *progress
	stop   func()
}

func (a *attempt) watch(ctx context.Context) *watcher {
	w := &watcher{attempt: a, output: newProgress(), stop: func() {}}
	if len(a.claims.wants) == 0 && !a.isHelper {
		return w
	}
	quit := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { w.loop(ctx, quit) })
	w.stop = func() {
		close(quit)
		running.Wait()
	}
	return w
}

// A sighting is the state of a running init.
type sighting struct {
	running, idle time.Duration
	installing    map[string]bool // from the output, which InitFunc does not show
	linked        map[string]bool // by name: true for a download, false for a seed
	downloading   bool            // something, by the zip in its TMPDIR
}

func (w *watcher) loop(ctx context.Context, quit <-chan struct{}) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	started := time.Now()
	work, progressed := int64(0), started
	for {
		select {
		case <-quit:
			return
		case <-ticker.C:
		}
		linked := w.hashArrivals(ctx)
		lines, installing := w.output.snapshot()
		seen := sighting{linked: linked, installing: installing}
		if current := lines + tree.Size(w.work); current != work {
			work, progressed = current, time.Now()
		}
		for _, name := range tree.Names(w.tempDir()) {
			seen.downloading = seen.downloading || strings.HasPrefix(name, "terraform-provider")
		}
		seen.running, seen.idle = time.Since(started), time.Since(progressed)
		w.review(ctx, seen)
	}
}

// hashArrivals relies on the tool linking a package only once it is whole.
func (w *watcher) hashArrivals(ctx context.Context) map[string]bool {
	linked := map[string]bool{}
	for slot, target := range w.ws.links() {
		if !store.IsInWork(target) {
			continue
		}
		downloaded := w.isDownload(slot)
		linked[tfconfig.Name(slot.Address)] = downloaded
		if downloaded && w.hashed[slot] == (download{}) {
			_, _ = w.hash(ctx, slot) // done again, and reported, when the tool has ended
		}
	}
	return linked
}

func (w *watcher) review(ctx context.Context, seen sighting) {
	for i, wanted := range w.claims.wants {
		w.claims.wants[i].fetching = seen.mayBeFetching(wanted.name)
	}
	w.claims.yield(seen.confirms, false)
	held := len(w.claims.wants)
	w.claims.yield(seen.outlasts, false)
	if seen.idle > silencePatience && !seen.knowsCause() && (len(w.claims.wants) > 1 || !seen.downloading) {
		// A silent backend is this workspace's own, and no reason for any other to wait.
		sharedCause := seen.downloading || len(w.forecast.config.Unread) > 0
		w.claims.yield(func(want) bool { return true }, sharedCause)
	}
	if len(w.claims.wants) < held {
		w.log.DebugContext(ctx, "this init is slow, so others no longer wait for it", "claims", held-len(w.claims.wants))
	}
}

// mayBeFetching reports whether the provider is, or was, being downloaded.
func (s sighting) mayBeFetching(name string) bool {
	if downloaded, linked := s.linked[name]; linked {
		return downloaded
	}
	if name == "" {
		return s.downloading || hasTrue(s.linked)
	}
	// Between a zip's removal and the link, only the output tells.
	return s.installing[name] || s.downloading && len(s.installing) == 0
}

func (s sighting) knowsCause() bool { return hasTrue(s.installing) }

// confirms reports that the tool has chosen a stored release, as a scout hoped.
func (s sighting) confirms(w want) bool {
	_, linked := s.linked[w.name]
	return w.scouting && !w.fetching && linked
}

// outlasts reports that the others have waited long enough for the want.
func (s sighting) outlasts(w want) bool {
	if w.scouting && !w.fetching && s.running > scoutPatience {
		return true
	}
	_, linked := s.linked[w.name]
	// The tool is stuck on another provider. A module's could be any.
	stuck := s.idle > stallPatience && s.knowsCause() || s.idle > silencePatience && s.downloading && linked
	return stuck && w.name != "" && !s.installing[w.name]
}

func hasTrue(flags map[string]bool) bool {
	for _, flag := range flags {
		if flag {
			return true
		}
	}
	return false
}
