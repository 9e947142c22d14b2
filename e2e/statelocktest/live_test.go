package statelocktest

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
)

// leaveOpenRecord kills a runner and frees its lock by hand, so that the journal
// has a run with no recorded end, which any later lock of the same Who fits.
func (s *site) leaveOpenRecord() *site {
	s.startRunner(askingPlan...).holding().killAll()
	s.forceUnlock(s.holder())
	return s
}

func (s *site) forceUnlock(id string) {
	_, err := s.rig.Run(s.dir, "force-unlock", "-force", id)
	require.NoError(s.t, err)
}

func (s *site) named() statelock.Policy {
	return statelock.Policy{ForceUnlock: statelock.Yes, LockIdentifier: s.holder(), AllowRacy: true}
}

func TestAnotherUsersLockIsKept(t *testing.T) {
	everywhere(t, func(_ *testing.T, s *site) {
		s.init().leaveOpenRecord()
		if s.kube != nil {
			s.kube.SetHolder("theirs", "jo@laptop", time.Now())
		} else {
			s.http.SetHolder(stateKey, httpbackend.LockInfo{ID: "theirs", Who: "jo@laptop", Operation: "OperationTypePlan", Created: time.Now()})
		}
		s.refuses(with(auto), "nothing proves that the holder is gone")
		s.recovers(with(s.named()))
	})
}

func TestUnguardedHolderWithTheSameWhoIsKept(t *testing.T) {
	everywhere(t, func(_ *testing.T, s *site) {
		other := s.init().elsewhere(testkit.Terraform).init()
		s.leaveOpenRecord()
		holder := other.startUnguarded(askingPlan...).holding()
		s.refuses(with(reckless), "is working on this state")
		holder.finishes()
	})
}

func TestGuardedHolderIsKeptEvenWhenItsJournalIsLost(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		holder := s.init().startRunner(askingPlan...).holding()
		s.refuses(with(s.named()), "is still running")
		require.NoError(t, os.RemoveAll(s.journal))
		s.refuses(with(reckless), "the holder is alive")
		holder.finishes()
	})
}

func TestOrphanedProviderKeepsTheLockAlive(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		provider := registry.Package{Name: "slow", Version: "1.0.0", Stub: true}
		s.rig = tfrig.ForTest(t, s.tool, registry.ForTest(t, provider))
		gate := testkit.TempGate(t)
		victim := s.write(tfrig.Requires(provider), tfrig.Pause(provider, gate.Script())).init().startRunner(plan...)
		require.NoError(t, gate.Await(t.Context()))
		victim.killRunner()
		victim.killTool()

		s.refuses(with(reckless), "or a process that it started, is still running")
		victim.killAll()
		gate.Open()
		s.recovers(with(auto))
	})
}

// The holder ends normally while the tool is reporting its lock, and another run
// takes the next. On http, a force-unlock with the old ID would free that one.
func TestLockThatChangesHandsUnseenIsKept(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		first := s.init().startRunner(askingPlan...).holding()
		seen, resume := make(chan struct{}), make(chan struct{})
		s.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Lock, Times: 1, After: func(context.Context) {
			close(seen)
			<-resume
		}})
		done := make(chan result)
		go func() { done <- s.run(reckless, plan...) }()
		<-seen
		first.finishes()
		second := s.startRunner(askingPlan...).holding()
		id := s.holder()
		close(resume)

		r := <-done
		require.ErrorContains(t, r.err, "the holder is alive")
		require.Equal(t, id, s.holder())
		second.finishes()
	})
}

func TestLockTakenAnewBetweenDecisionAndRelease(t *testing.T) {
	onKubernetes(t, func(t *testing.T, s *site) {
		s.init().startRunner(askingPlan...).holding().killAll()
		var taker *actor
		var id string
		r := s.runWith(t.Context(), statelock.Options{Policy: auto, Liveness: func(_ context.Context, lock statelock.Info) (statelock.Verdict, error) {
			s.forceUnlock(lock.ID)
			taker = s.startUnguarded(askingPlan...).holding()
			id = s.holder()
			return statelock.Gone, nil
		}}, plan...)
		require.True(t, r.Decision.Unlock)
		require.False(t, r.Unlocked)
		var failure *statelock.Error
		require.ErrorAs(t, r.err, &failure)
		require.Contains(t, failure.Output, "does not match existing lock")
		require.Equal(t, id, s.holder())
		taker.finishes()
	})
}

func TestOldTerraformPrintsTheCallersOwnLockInfo(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkit.Terraform15, nil).init().leaveOpenRecord()
	s.http.SetHolder(stateKey, httpbackend.LockInfo{ID: "theirs", Who: "jo@laptop", Created: time.Now()})
	r := s.refuses(with(auto), "does not say who took the lock")
	require.Equal(t, statelock.Info{ID: "theirs"}, r.Lock)
	host, err := os.Hostname()
	require.NoError(t, err)
	require.Contains(t, r.output, "@"+host, "going by Who would have released it")
	s.recovers(with(s.named()))

	holder := s.startUnguarded(askingPlan...).holding()
	s.refuses(with(reckless), "the holder is alive")
	holder.finishes()

	s.startRunner(askingPlan...).holding().killAll()
	sole := auto
	sole.SoleUser = true
	s.recovers(with(sole))
}
