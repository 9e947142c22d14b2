package shared

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/statelock/internal/journal"
)

var errDown = errors.New("down")

// A link is one runner's way to the objects. It heeds no context, so a request that was given up can still arrive.
type link struct {
	objects *sync.Map
	travel  func() error // each way; nil takes no time
}

func (l link) request(effect func()) error {
	if l.travel == nil {
		effect()
		return nil
	}
	if err := l.travel(); err != nil {
		return err
	}
	effect()
	return l.travel()
}

func (l link) Put(_ context.Context, name string, data []byte) error {
	return l.request(func() { l.objects.Store(name, data) })
}

func (l link) Delete(_ context.Context, name string) error {
	return l.request(func() { l.objects.Delete(name) })
}

func (l link) Get(_ context.Context, name string) (data []byte, err error) {
	err = l.request(func() {
		stored, _ := l.objects.Load(name)
		data, _ = stored.([]byte)
	})
	if err == nil && data == nil {
		return nil, fs.ErrNotExist
	}
	return data, err
}

func (l link) List(_ context.Context, prefix string) (names []string, err error) {
	err = l.request(func() {
		for key := range l.objects.Range {
			if name, _ := key.(string); strings.HasPrefix(name, prefix) {
				names = append(names, name)
			}
		}
	})
	return names, err
}

// rough returns a way that takes up to so long, and fails so many times in a hundred.
func rough(seed uint64, longest time.Duration, failures int) func() error {
	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(seed, 0))
	return func() error {
		mu.Lock()
		delay, fails := time.Duration(dice.Int64N(int64(longest))), dice.IntN(100) < failures
		mu.Unlock()
		if time.Sleep(delay); fails {
			return errDown
		}
		return nil
	}
}

// inABubble lets the requests that were given up arrive, before time stops.
func inABubble(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(24 * time.Hour)
		test(t)
	})
}

func newJournal(t *testing.T) (*journal.Journal, *journal.State) {
	local, err := journal.Open(t.TempDir(), slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	state, err := local.State(t.Context(), "state")
	require.NoError(t, err)
	return local, state
}

func planOn(state *journal.State, kill func()) Announcement {
	return Announcement{
		State: state, Run: journal.Run{ID: "plan", Command: "plan"}, Facts: journal.Facts{Held: time.Now()},
		Silence: time.Minute, Kill: kill, Failed: func(error) {},
	}
}

func TestAClaimHasOneWinner(t *testing.T) {
	for seed := range uint64(300) {
		inABubble(t, func(t *testing.T) {
			objects, isReliable := new(sync.Map), seed%2 == 0
			var winners atomic.Int32
			claim := func(travel func() error) {
				if alone, _ := Open(link{objects, travel}, nil).Claim(t.Context(), "lock", "me"); alone {
					winners.Add(1)
				}
			}
			var rivals sync.WaitGroup
			for rival := range 1 + seed%5 {
				travel := rough(seed<<8|rival, shortPatience, 10)
				if isReliable {
					travel = rough(seed<<8|rival, 100*time.Millisecond, 0)
				}
				rivals.Go(func() { claim(travel) })
			}
			rivals.Wait()
			claim(nil) // if all have stepped back, they have left nothing in its way
			require.LessOrEqual(t, winners.Load(), int32(1), "seed %d", seed)
			require.True(t, winners.Load() == 1 || !isReliable, "seed %d", seed)
		})
	}
}

func TestWhoeverIsSeenSilentHasBeenKilled(t *testing.T) {
	local, state := newJournal(t)
	verdicts := 0
	for seed := range uint64(100) {
		inABubble(t, func(t *testing.T) {
			dice, objects := rand.New(rand.NewPCG(seed, 1)), new(sync.Map)
			upTo := func(d time.Duration) time.Duration { return 1 + time.Duration(dice.Int64N(int64(d))) }
			outage, outageLength := time.Now().Add(upTo(time.Minute)), upTo(3*time.Minute)
			usual := rough(seed, upTo(4*time.Second), dice.IntN(40))
			travel := func() error {
				if since := time.Since(outage); since > 0 && since < outageLength {
					time.Sleep(outageLength - since)
				}
				return usual()
			}
			var killed atomic.Bool
			presence := Open(link{objects, travel}, local).Announce(t.Context(), planOn(state, func() { killed.Store(true) }))
			defer presence.Stop()

			observer := Open(link{objects, rough(^seed, upTo(3*time.Second), 10)}, local)
			for end := time.Now().Add(4 * time.Minute); time.Now().Before(end); time.Sleep(time.Second) {
				_ = observer.Look(t.Context()) // the last listing serves
				if runs, _ := observer.Runs(t.Context(), nil); len(runs) == 1 && runs[0].Bound && runs[0].IsSilent() {
					verdicts++
					require.True(t, killed.Load(), "seed %d", seed)
					return
				}
			}
		})
	}
	require.Greater(t, verdicts, 20)
}

func TestOnlyAPlanThatHasPromisedIsKilled(t *testing.T) {
	local, state := newJournal(t)
	const never = time.Duration(0)
	for name, c := range map[string]struct {
		downAfter time.Duration
		hasLock   bool
		isKilled  bool
	}{
		"the store stays up":         {downAfter: time.Hour, hasLock: true},
		"the store was never up":     {downAfter: never, hasLock: true},
		"it waits for the lock":      {downAfter: time.Minute},
		"it has promised, and can't": {downAfter: time.Minute, hasLock: true, isKilled: true},
	} {
		inABubble(t, func(t *testing.T) {
			down := time.Now().Add(c.downAfter)
			travel := func() error {
				if time.Now().Before(down) {
					return nil
				}
				return errDown
			}
			var killedAt atomic.Pointer[time.Time]
			plan := planOn(state, func() {
				now := time.Now()
				killedAt.Store(&now)
			})
			if !c.hasLock {
				plan.Facts.Held = time.Time{}
			}
			presence := Open(link{new(sync.Map), travel}, local).Announce(t.Context(), plan)
			time.Sleep(5 * time.Minute)
			presence.Stop()
			if assert.Equal(t, c.isKilled, killedAt.Load() != nil, name) && c.isKilled {
				assert.WithinRange(t, *killedAt.Load(), down.Add(plan.Silence/2), down.Add(plan.Silence*4/5))
			}
		})
	}
}

func TestAStoreThatHeedsNoContextIsGivenUp(t *testing.T) {
	inABubble(t, func(t *testing.T) {
		hang := func() error {
			time.Sleep(time.Hour)
			return errDown
		}
		began := time.Now()
		require.ErrorIs(t, Open(link{new(sync.Map), hang}, nil).Look(t.Context()), errNoAnswer)
		require.Equal(t, shortPatience, time.Since(began))
	})
}

func TestWhatARunLeavesAfterTheListingIsFound(t *testing.T) {
	objects := new(sync.Map)
	run, unsaved := name{runKind, "a", "0", Scope{"tag"}}, name{unsavedKind, "b", "0", Scope{"tag"}}
	objects.Store(run.String(), []byte("{}"))
	session := Open(link{objects: objects}, nil)
	require.NoError(t, session.Look(t.Context()))
	objects.Store(unsaved.String(), []byte("{}"))
	objects.Delete(run.String())

	runs, err := session.Runs(t.Context(), Scope{"tag"})
	require.NoError(t, err)
	require.Empty(t, runs)
	require.Equal(t, []name{unsaved}, session.listed)
}

func TestObjectsThatCannotBeTrustedAreErrors(t *testing.T) {
	const state = `"state":"0123456789abcdef0123456789abcdef"`
	for content, complaint := range map[string]string{
		`{"vers`:         "is damaged",
		`{"version":99}`: "99",
		`{"version":1,"id":"ffffffffffff",` + state + `}`:          "another ID",
		`{"version":1,"id":"0123456789ab","state":"../elsewhere"}`: "not valid",
		`{"version":1,"id":"0123456789ab",` + state + "}\nedited":  "content has changed",
	} {
		local, _ := newJournal(t)
		objects := new(sync.Map)
		objects.Store("open/unsaved/0123456789ab.0.tag", []byte(content))
		objects.Store("open/notes.txt", []byte("someone else's"))
		session := Open(link{objects: objects}, local)
		require.NoError(t, session.Look(t.Context()))
		assert.NoError(t, session.Exchange(t.Context(), Scope{"another"}))
		assert.ErrorContains(t, session.Exchange(t.Context(), Scope{"tag"}), complaint)
	}
}

func TestABoundPlanOutlastsAShortOutageToWithdraw(t *testing.T) {
	inABubble(t, func(t *testing.T) {
		local, state := newJournal(t)
		var isDown atomic.Bool
		store := link{new(sync.Map), func() error {
			if isDown.Load() {
				return errDown
			}
			return nil
		}}
		presence := Open(store, local).Announce(t.Context(), planOn(state, func() { t.Error("killed") }))
		time.Sleep(time.Minute)
		presence.Stop()
		isDown.Store(true)
		time.AfterFunc(20*time.Second, func() { isDown.Store(false) })
		require.NoError(t, presence.Withdraw(t.Context()))
		names, err := store.List(t.Context(), "")
		require.NoError(t, err)
		require.Empty(t, names)
	})
}
