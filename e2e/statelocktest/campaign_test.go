package statelocktest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/statelock/kube"
)

var (
	trials = flag.Int("trials", 8, "how many runs TestCampaign kills")
	seed   = flag.Uint64("seed", 1, "the seed of TestCampaign")
)

const notSeen = "was not seen to get the lock"

type tally struct {
	sync.Mutex
	counts map[string]int
}

func (c *tally) add(what string) {
	c.Lock()
	defer c.Unlock()
	c.counts[what]++
}

// TestCampaign kills a guarded run at a random moment, while a competitor and a
// recoverer with the same Who use its state. Those two are never killed, and use
// the other tool, so the version in a lock tells whether it is the victim's.
func TestCampaign(t *testing.T) {
	cluster := kubetest.Shared(t)
	t.Parallel()
	total := &tally{counts: map[string]int{}}
	t.Cleanup(func() {
		for _, what := range slices.Sorted(maps.Keys(total.counts)) {
			t.Logf("%4d %s", total.counts[what], what)
		}
	})
	const arenas = 4
	for index := range arenas {
		backend, server := "http", (*kubetest.Server)(nil)
		if index >= 2 {
			backend, server = "kubernetes", cluster
		}
		t.Run(backend+"/"+bothTools[index%2].String(), func(t *testing.T) {
			t.Parallel()
			a := newArena(newSite(t, bothTools[index%2], server).init(), index, total)
			for trial := index; trial < *trials && !t.Failed(); trial += arenas {
				a.trial(trial, rand.New(rand.NewPCG(*seed, uint64(trial))))
			}
		})
	}
}

type arena struct {
	*site          // the victims'
	others         *site
	total          *tally
	opts           statelock.Options
	victimsVersion string
	runTime        time.Duration
	victim         atomic.Pointer[actor]
}

func newArena(s *site, index int, total *tally) *arena {
	a := &arena{site: s, others: s.elsewhere(bothTools[(index+1)%2]).init(), total: total}
	start := time.Now()
	version, err := s.rig.Run(s.dir, "version")
	require.NoError(s.t, err)
	a.runTime = 3 * time.Since(start)
	a.victimsVersion = strings.TrimPrefix(strings.Fields(version)[1], "v")

	a.opts.Policy = statelock.Policy{ForceUnlock: statelock.Auto, AllowRacy: true, AfterApply: true}
	if s.kube != nil {
		cluster := s.cluster(kube.Options{})
		a.opts.Unlock = func(ctx context.Context, lock statelock.Info) error {
			a.checkRelease(lock.Version)
			return cluster.Unlock(ctx, lock)
		}
		return a
	}
	s.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.ForceUnlock, Before: func(context.Context) {
		holder, _ := s.http.Holder(stateKey)
		a.checkRelease(holder.Version)
	}})
	return a
}

// checkRelease runs as a lock is about to be released by force.
func (a *arena) checkRelease(version string) {
	a.total.add("locks released")
	if version != a.victimsVersion || len(a.victim.Load().tools()) > 0 {
		a.total.add("LIVE LOCKS RELEASED")
		a.t.Errorf("a lock of version %q was released while its holder was alive", version)
	}
}

func (a *arena) trial(number int, random *rand.Rand) {
	a.total.add("trials")
	upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
	args := [][]string{askingPlan, {"apply", "-auto-approve"}}[random.IntN(2)]
	// Most of a run is start-up, so most kills are timed from its taking the lock.
	afterLock, target := random.IntN(4) > 0, random.IntN(3)
	killAfter, answerAfter := upTo(a.runTime), upTo(a.runTime/4)
	if afterLock {
		killAfter /= 4
	}
	competeAfter, holdFor, guarded, recoverAfter := upTo(2*a.runTime), upTo(a.runTime), random.IntN(2) == 0, upTo(2*a.runTime)

	victim := a.startRunner(args...)
	a.victim.Store(victim)
	var group sync.WaitGroup
	group.Go(func() {
		victim.gotLock()
		time.Sleep(answerAfter)
		victim.answer()
	})
	group.Go(func() {
		time.Sleep(competeAfter)
		a.compete(guarded, holdFor)
	})
	group.Go(func() {
		time.Sleep(recoverAfter)
		a.explain(number, a.others.runWith(a.t.Context(), a.opts, plan...))
	})
	if afterLock {
		victim.gotLock()
	}
	time.Sleep(killAfter)
	a.strike(victim, target)
	group.Wait()
	require.True(a.t, testkit.AwaitEnd(testkit.Marked(victim.marker)), "the victim does not end")
	<-victim.ended

	last := a.others.runWith(a.t.Context(), a.opts, plan...)
	if last.err != nil && strings.Contains(last.err.Error(), notSeen) && !strings.Contains(victim.output.String(), "var.answer") {
		a.total.add("locks left to a person: killed before any sign of having the lock")
		byName := a.opts
		byName.Policy.ForceUnlock, byName.Policy.LockIdentifier = statelock.Yes, last.Lock.ID
		last = a.others.runWith(a.t.Context(), byName, plan...)
	}
	if !assert.NoError(a.t, last.err, "trial %d\n%s", number, last.output) {
		a.total.add("UNEXPLAINED REFUSALS")
	}
}

func (a *arena) strike(victim *actor, target int) {
	switch target {
	case 0:
		victim.killAll()
	case 1:
		victim.killRunner()
	default:
		victim.killTool()
	}
}

func (a *arena) compete(guarded bool, holdFor time.Duration) {
	start := a.others.startUnguarded
	if guarded {
		start = a.others.startRunner
	}
	competitor := start(askingPlan...)
	if !competitor.gotLock() {
		competitor.answer()
		return
	}
	a.total.add("competitors that held the lock")
	id := a.holder()
	time.Sleep(holdFor)
	assert.Equal(a.t, id, a.holder(), "the competitor lost its lock")
	competitor.answer()
	<-competitor.ended
	assert.NoError(a.t, competitor.err, competitor.output.String())
}

// explain accepts a refusal in the midst of a trial only if someone was alive.
func (a *arena) explain(number int, r result) {
	var refusal *statelock.Error
	switch {
	case r.err == nil:
	case !errors.As(r.err, &refusal):
		a.t.Errorf("trial %d: %v\n%s", number, r.err, r.output)
	case refusal.Lock.ID == "":
		a.total.add("refusals: lost a race for the Lease, so no lock was named")
	case refusal.Lock.Version != a.victimsVersion:
		a.total.add("refusals: the competitor's lock")
	case strings.Contains(r.err.Error(), "the holder is alive"):
		a.total.add("refusals: the victim's lock, while it or an older run was alive")
	case strings.Contains(r.err.Error(), notSeen):
		a.total.add("refusals: the victim's lock, which it was not seen to get")
	case a.holder() != refusal.Lock.ID:
		a.total.add("refusals: the victim's lock, which it has since released itself")
	default:
		a.total.add("UNEXPLAINED REFUSALS")
		a.t.Error(fmt.Errorf("trial %d: %w", number, r.err))
	}
}
