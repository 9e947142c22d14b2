package statelock

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/statelock/internal/journal"
)

func TestUntraceableRunsAreNotGone(t *testing.T) {
	created := time.Unix(1000, 1)
	for _, c := range []struct {
		outcome           journal.Outcome
		inherited, canSee bool
		want              Verdict
	}{
		{journal.Unrecorded, true, false, Gone},
		{journal.Unrecorded, false, true, Unknown},
		{journal.Interrupted, false, true, Gone},
		{journal.Interrupted, false, false, Unknown},
		{journal.Complete, false, false, Gone},
		{journal.Escaped, true, true, Unknown},
	} {
		run := journal.Run{Who: []string{"a@h"}, Started: created, Ended: created, Outcome: c.outcome, Inherited: c.inherited}
		run.Facts = &journal.Facts{Held: created}
		s := facts{lock: Info{Who: "a@h", Created: created}, runs: []journal.Run{run}, canSee: c.canSee, chosenKey: true}
		require.Equal(t, c.want, s.weigh().evidence.Holder, "%+v", c)

		s.runs[0].Unconfirmed = true
		require.Equal(t, c.outcome == journal.Complete, s.weigh().evidence.Holder == Gone, "its host may be cut off: %+v", c)
	}
}

func TestAHolderWhoseClockIsAheadMayHaveLetGo(t *testing.T) {
	started := time.Now().Add(time.Hour)
	s := facts{lock: Info{Created: started.Add(time.Second)}, running: []time.Time{started}, seenBefore: true}
	require.True(t, s.mayHaveChangedHands(Policy{ForceUnlock: Auto}))
}

// Whatever else is in the journal, the true holder decides.
func TestOtherRunsNeverOutweighTheHolder(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	moment := func() time.Time { return time.Unix(1000, random.Int64N(5e9)) }
	for range 20_000 {
		s := facts{canSee: true, chosenKey: true}
		for range 1 + random.IntN(4) {
			run := journal.Run{
				Who: []string{pick(random, "a@h", "b@h")}, Command: pick(random, "", "apply", "plan"), Place: pick(random, "", "here"),
				Started: moment(), Inherited: true, Outcome: pick(random, journal.Unrecorded, journal.Interrupted, journal.Complete),
			}
			run.Ended = pick(random, time.Time{}, run.Started.Add(2*time.Second))
			run.Facts = pick(random, nil, &journal.Facts{}, &journal.Facts{Held: run.Started.Add(time.Second)})
			s.runs = append(s.runs, run)
		}
		holder := &s.runs[random.IntN(len(s.runs))]
		holder.Command, holder.Facts = "apply", &journal.Facts{Held: holder.Started.Add(time.Second)}
		s.lock = Info{Who: holder.Who[0], Operation: "OperationTypeApply", Created: holder.Started.Add(time.Millisecond)}
		exact := random.IntN(2) == 0
		if !exact {
			s.lock.Created = pick(random, time.Time{}, s.lock.Created.Truncate(time.Second))
		}

		found := s.weigh().evidence
		if holder.Live() {
			require.Equal(t, Alive, found.Holder, "%+v", s)
		} else if exact {
			require.NotEqual(t, Unknown, found.Holder, "%+v", s)
			require.False(t, found.StateComplete && holder.Outcome != journal.Complete, "%+v", s)
		}
	}
}
