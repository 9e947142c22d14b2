package statelocktest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
)

func TestRunnerKilledDuringPlan(t *testing.T) {
	everywhere(t, func(t *testing.T, s *site) {
		s.init().startRunner(askingPlan...).holding().killAll()
		s.isStuck()
		r := s.recovers(with(auto))
		require.Equal(t, 2, r.starts)
		require.False(t, r.StateMayBeIncomplete)
	})
}

func TestRunnerKilledDuringApply(t *testing.T) {
	everywhere(t, func(t *testing.T, s *site) {
		gate := testkit.TempGate(t)
		s.write(tfrig.Provisioned("slow", gate.Script())).init()
		victim := s.startRunner(apply...)
		require.NoError(t, gate.Await(t.Context()))
		victim.killAll()

		s.isStuck()
		s.refuses(with(auto), "set AfterApply")
		policy := auto
		policy.AfterApply = true
		require.True(t, s.recovers(with(policy)).StateMayBeIncomplete)
	})
}

func TestKilledAfterTheGrace(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		s.init()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		s.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Unlock, Times: 1, Status: 500, Before: func(client context.Context) {
			cancel()
			<-client.Done()
		}})
		r := s.runWith(ctx, statelock.Options{Exec: execx.Options{Grace: 50 * time.Millisecond}}, plan...)
		require.ErrorIs(t, r.err, context.Canceled)
		require.True(t, r.Result.Killed)

		s.isStuck()
		s.refuses(with(statelock.Policy{ForceUnlock: statelock.Auto}), "set AllowRacy")
		s.recovers(with(auto))
	})
}

func TestApplyThatCouldNotReleaseIsNotRepeated(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		s.init().http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Unlock, Times: 1, Status: 500})
		r := s.run(reckless, apply...)
		require.IsType(t, &exec.ExitError{}, r.err)
		require.True(t, r.ReleaseFailed)
		require.Equal(t, 1, r.starts)

		s.isStuck()
		r = s.recovers(with(auto)) // it finished, so AfterApply is not needed
		require.False(t, r.StateMayBeIncomplete)
		require.Contains(t, r.output, "No changes")
	})
}

func TestStateRmExitsZeroAndLeavesItsLock(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkit.Terraform, nil).init()
	require.NoError(t, s.run(auto, apply...).err)
	s.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Unlock, Times: 1, Status: 500})
	r := s.run(auto, "state", "rm", "terraform_data.a")
	require.NoError(t, r.err)
	require.True(t, r.ReleaseFailed)
	s.recovers(with(auto))
}

// The run cannot tell that lock from one that someone else of its name took just then.
func TestLockWhoseReplyWasLostTakesAPerson(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		s.init().http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Lock, Times: 1, LoseReply: true})
		require.EqualError(t, s.run(auto, apply...).err, "exit status 1", "a 502 shows no holder")
		s.refuses(with(auto), "nothing proves")
		s.recovers(with(statelock.Policy{ForceUnlock: statelock.Yes, LockIdentifier: s.holder(), AllowRacy: true}))
	})
}

func TestForceUnlockSeesWhatTheRunSaw(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		s.rig.Env = append(s.rig.Env, "TF_DATA_DIR=data", "TF_CLI_ARGS=-input=false")
		s.init().http.SetHolder(stateKey, httpbackend.LockInfo{ID: "-help", Who: "a@b"})
		root := filepath.Base(s.dir)
		s.dir = filepath.Dir(s.dir)
		r := s.run(statelock.Policy{ForceUnlock: statelock.Yes, LockIdentifier: "-help", AllowRacy: true},
			"-chdir="+root, "plan", "-var=answer=1", "-detailed-exitcode")
		require.EqualError(t, r.err, "exit status 2", r.output)
		require.True(t, r.Unlocked)
	})
}

func TestRecoverersReleaseOnce(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		s.init().startRunner(askingPlan...).holding().killAll()
		dead := s.holder()
		// All three see the dead lock before any of them can act.
		var arrived, recoverers sync.WaitGroup
		arrived.Add(3)
		s.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Lock, Times: 3, After: func(context.Context) {
			arrived.Done()
			arrived.Wait()
		}})
		for range 3 {
			recoverers.Go(func() {
				var refusal *statelock.Error
				if r := s.run(auto, plan...); r.err != nil && assert.ErrorAs(t, r.err, &refusal) {
					assert.NotEqual(t, dead, refusal.Lock.ID)
				}
			})
		}
		recoverers.Wait()
		var forced []string
		for _, event := range s.http.History(stateKey) {
			if event.Op == httpbackend.ForceUnlock {
				forced = append(forced, event.Lock.ID)
			}
		}
		require.Equal(t, []string{dead}, forced)
		require.Empty(t, s.holder())
	})
}

func TestUnsavedStateIsKeptAndPushedOnlyByTheCaller(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		s.init()
		mendSave := s.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Save, Status: 500})
		s.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Unlock, Times: 1, Status: 500})
		r := s.run(reckless, apply...)
		require.ErrorIs(t, r.err, statelock.ErrUnsavedState, r.output)
		mendSave()
		require.NoError(t, os.Remove(filepath.Join(s.dir, "errored.tfstate")))
		bare, err := s.rig.Run(s.dir, append(plan, "-lock=false")...)
		require.NoError(t, err)
		require.Contains(t, bare, "1 to add", "the bare tool would create the resource again")

		r = s.run(reckless, plan...)
		require.ErrorIs(t, r.err, statelock.ErrUnsavedState)
		require.Empty(t, r.output)
		require.Nil(t, s.http.State(stateKey))

		require.NoError(t, s.open(with(auto)).Resolve(t.Context(), stateKey, func(ctx context.Context, path string) error {
			require.Equal(t, r.UnsavedState, path)
			return s.runWith(ctx, with(reckless), "state", "push", path).err
		}))
		r = s.run(auto, plan...)
		require.NoError(t, r.err)
		require.Contains(t, r.output, "No changes")
	})
}

func TestProvisionerThatEchoesALockError(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		echoed := filepath.Join(testkit.RepoRoot(), "statelock/testdata/outputs/terraform-1.15.5-kubernetes-color.txt")
		s.write(tfrig.Provisioned("echo", "cat "+testkit.ShellQuote(echoed)+"; exit 1")).init()
		r := s.run(reckless, apply...)
		require.EqualError(t, r.err, "exit status 1")
		require.Contains(t, r.output, "Lock Info:")
		require.Equal(t, 1, r.starts)
		_, fooled := statelock.Parse(r.output)
		require.False(t, fooled)
	})
}

func TestLocalBackendIsNeverReleased(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkit.Terraform, nil)
	s.hcl = ""
	holder := s.write().startUnguarded(askingPlan...).holding()
	require.ErrorContains(t, s.run(reckless, plan...).err, "on the local backend")
	holder.killAll()
	require.NoError(t, s.run(reckless, plan...).err)
}
