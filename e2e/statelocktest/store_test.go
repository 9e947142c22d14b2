package statelocktest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/memstore"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
)

var (
	cautious   = statelock.Policy{}
	afterApply = statelock.Policy{ForceUnlock: statelock.Auto, AllowRacy: true, AfterApply: true}
)

func TestStoreCarriesAnUnsavedStateToItsPush(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		first := p.machine(cautious)
		id := first.failToSave()
		require.Equal(t, []string{"open/unsaved"}, first.foldersWithSecret())

		blocked := p.machine(cautious).run(plan...)
		require.ErrorIs(t, blocked.err, statelock.ErrUnsavedState)
		require.Equal(t, id, blocked.UnsavedID)
		require.Empty(t, blocked.output)
		require.Equal(t, id, p.machine(cautious).state().Unsaved[0].ID)

		pusher := p.machine(cautious)
		report, err := pusher.guard().Push(t.Context(), id, pusher.workspace(), statelock.Confirmation{})
		require.NoError(t, err)
		require.True(t, report.Pushed)
		require.Contains(t, string(p.http.State(stateKey)), secret)
		require.Empty(t, pusher.foldersWithSecret())

		first.succeeds(plan...)
		require.Equal(t, []statelock.Event{statelock.EventBlocked, statelock.EventBlocked, statelock.EventResolved}, first.audited())
		p.requireOnlyAudit()
	})
}

func TestStoreKeepsWhatIsSetAside(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		first := p.settled().machine(cautious)
		id := first.failToSave()
		_, err := p.rig.Run(p.dir, "apply", "-auto-approve", "-var=answer=colleague")
		require.NoError(t, err)

		other := p.machine(cautious)
		_, err = other.guard().Push(t.Context(), id, other.workspace(), statelock.Confirmation{})
		require.ErrorIs(t, err, statelock.ErrPushRefused)
		require.ErrorContains(t, err, "has been written since")
		_, err = other.guard().SetAside(t.Context(), id)
		require.NoError(t, err)
		require.Equal(t, []string{"set-aside"}, other.foldersWithSecret())
		first.succeeds(plan...)
		require.Empty(t, p.bucket.Names("open/"))
	})
}

func TestStoreGetsAgainWhatItHasLostOrRefused(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		first := p.machine(cautious)
		first.store.SetFault(func(_ context.Context, r memstore.Request, serve func(memstore.Request) error) error {
			if !strings.HasPrefix(r.Name, "open/unsaved/") {
				return serve(r)
			}
			first.store.SetFault(nil)
			return memstore.ErrRefused
		})
		id := first.failToSave()
		require.Len(t, p.bucket.Names("open/unsaved/"), 1)

		for _, name := range p.bucket.Names("") {
			p.bucket.Set(name, nil)
		}
		require.Equal(t, id, first.run(plan...).UnsavedID)
		require.Equal(t, id, p.machine(cautious).run(plan...).UnsavedID)
	})
}

func TestStoreOfAnotherTeamGetsNoUnsavedState(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		p.machine(cautious).failToSave()
		shared := p.machine(cautious)
		require.Len(t, shared.state().Unsaved, 1)

		for _, name := range p.bucket.Names("") { // as if it were another bucket
			p.bucket.Set(name, nil)
		}
		require.Len(t, shared.state().Unsaved, 1)
		require.Empty(t, shared.foldersWithSecret())

		cutOff := p.machine(cautious)
		cutOff.store.SetFault(memstore.Refuse)
		cutOff.failToSave()
		cutOff.store.SetFault(nil)
		cutOff.dir = t.TempDir() // whose state is a local one
		require.NoError(t, tfrig.WriteRoot(cutOff.dir, config))
		cutOff.succeeds(plan...)
		require.Empty(t, p.bucket.Names("open/"))
	})
}

func TestStoreShowsAnApplyWhoseStateItCouldNotTake(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		first := p.machine(cautious)
		first.opts.Silence = 2 * time.Second
		first.store.SetFault(func(_ context.Context, r memstore.Request, serve func(memstore.Request) error) error {
			if strings.HasPrefix(r.Name, "open/unsaved/") {
				return memstore.ErrRefused
			}
			return serve(r)
		})
		p.http.Inject(stateKey, httpbackend.Fault{Op: httpbackend.Unlock, Times: 1, Before: func(ctx context.Context) {
			first.store.AwaitPut(`"stage":"finished"`, ctx.Done())
		}})
		first.failToSave()
		require.Contains(t, first.warnings.String(), "keep the journal")
		require.Len(t, p.machine(cautious).state().Killed, 1)
	})
}

func TestStoreCarriesAKilledApplyToItsImports(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		first := p.killApply()
		require.Empty(t, first.foldersWithSecret())
		p.machine(afterApply).keeps("it can write the state, so its silence proves nothing")
		id := p.machine(cautious).state().Killed[0].ID

		blocked := p.machine(cautious).run(secretApply...)
		require.ErrorIs(t, blocked.err, statelock.ErrUnsavedResources, blocked.output)
		require.Equal(t, id, blocked.KilledApply.ID)

		person := p.machine(p.named())
		_, err := person.guard().Unlock(t.Context(), person.key(), statelock.Info{ID: p.holder()}, person.workspace())
		require.NoError(t, err)

		last := p.machine(cautious)
		killed, err := last.guard().InspectApply(t.Context(), id, last.workspace())
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(last.dir, "imports.tf"), []byte(killed.Imports()), 0o644))
		require.Contains(t, last.succeeds(secretApply...).output, "1 imported")
		require.Subset(t, last.audited(), []statelock.Event{statelock.EventBlocked, statelock.EventReleased, statelock.EventResolved})
		p.requireOnlyAudit()

		first.store.SetFault(nil)
		first.succeeds(secretApply...)
		p.requireOnlyAudit()
	})
}

func TestStoreShowsAKilledApplyBesideADamagedRecord(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		p.killApply()
		p.http.Free(stateKey)
		_, tags, _ := strings.Cut(p.bucket.Names("open/runs/")[0], ".")
		p.bucket.Set("open/runs/000000000000."+tags, []byte("{"))
		require.ErrorIs(t, p.machine(cautious).run(secretApply...).err, statelock.ErrUnsavedResources)
	})
}

func TestStoreCarriesAKilledApplyThroughAMigration(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		require.NoError(t, tfrig.WriteRoot(p.dir, p.hcl, `resource "terraform_data" "earlier" {}`))
		_, err := p.rig.Run(p.dir, "apply", "-auto-approve")
		require.NoError(t, err)
		p.killApply()
		p.http.Free(stateKey)
		p.hcl = p.http.HCL("moved")
		p.machine(cautious).succeeds("init", "-force-copy")
		next := p.machine(cautious)
		_, err = p.rig.Run(next.dir, "init", "-reconfigure")
		require.NoError(t, err)
		require.ErrorIs(t, next.run(secretApply...).err, statelock.ErrUnsavedResources)
	})
}

func TestStoreLeavesALiveRunAloneWhereNothingLocks(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		p.hcl = "terraform {\n  backend \"http\" {\n    address = " + tfrig.Quote(p.http.URL(stateKey)) + "\n  }\n}"
		require.NoError(t, tfrig.WriteRoot(p.dir, p.hcl, config))
		_, err := p.rig.Run(p.dir, "init", "-reconfigure")
		require.NoError(t, err)
		p.stallApplies()
		live := p.machine(cautious)
		live.opts.Silence = time.Hour // so that no renewal brings its record back
		live.hold(`terraform_data.slow","action":"create","stage":"started"`, secretApply...)
		p.machine(cautious).succeeds(append(plan, "-lock-timeout=1h")...)
		require.Len(t, p.bucket.Names("open/runs/"), 1)
		require.Empty(t, p.bucket.Names("open/killed/"))
	})
}

func TestStoreForgetsADismissedApply(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		p.killApply()
		p.http.Free(stateKey)
		require.NoError(t, p.machine(cautious).guard().Dismiss(t.Context(), p.machine(cautious).state().Killed[0].ID))
		require.Empty(t, p.machine(cautious).state().Killed)
		p.machine(cautious).succeeds(apply...)
		p.requireOnlyAudit()
	})
}

func TestStoreReleasesADeadPlanOnce(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		dead := p.settled().killPlan()
		p.machine(cautious).keeps("another runner last renewed its plan")
		p.machine(statelock.Policy{ForceUnlock: statelock.Auto}).keeps("if it is only frozen")

		var released []string
		for _, j := range []*job{
			p.machine(auto).start(nil, plan...), p.machine(auto).start(nil, plan...), p.machine(auto).start(nil, plan...),
		} {
			if r := j.wait(); r.Unlocked {
				released = append(released, r.Lock.ID)
			}
		}
		require.Equal(t, []string{dead}, released)
		require.Empty(t, p.holder())
		p.requireOnlyAudit()
	})
}

func TestStoreReleasesADeadPlanDuringALockTimeout(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		dead := p.settled().killPlan()
		r := p.machine(auto).succeeds(append(plan, "-lock-timeout=1h")...)
		require.Equal(t, 1, r.starts)
		require.True(t, r.Unlocked)
		require.Equal(t, dead, r.Lock.ID)
	})
}

func TestStoreNeverReleasesAPlanThatCanWrite(t *testing.T) {
	inAPool(t, func(_ *testing.T, p *pool) {
		p.killPlan()
		p.machine(afterApply).keeps("the state is new")
	})
}

func TestStoreKeepsALivePlan(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		m := p.settled().machine(auto)
		m.opts.Silence = 24 * time.Second
		holder, input := m.holdPlan()
		p.machine(reckless).keeps("is still running")
		_, err := input.WriteString("1\n")
		require.NoError(t, err)
		require.NoError(t, holder.wait().err)
		p.requireOnlyAudit()
	})
}

func TestStoreThatIsLostKillsABoundPlan(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		m := p.settled().machine(auto)
		m.opts.Silence = time.Second
		holder, _ := m.holdPlan()
		m.store.SetFault(memstore.Refuse)
		require.ErrorContains(t, holder.wait().err, "could not renew its record")
		require.NotEmpty(t, p.holder(), "an interrupt would have unlocked")
		require.True(t, p.machine(auto).succeeds(plan...).Unlocked)
	})
}

func TestStoreBindsAPlanToItsRunner(t *testing.T) {
	onHTTP(t, func(t *testing.T, s *site) {
		victim := s.init().startHelper("bound-runner", askingPlan...).holding()
		tools := victim.tools()
		require.NotEmpty(t, tools)
		victim.killRunner()
		require.True(t, testkit.AwaitEnd(tools))
	})
}

func TestStoreThatFailsStopsNothingAndReleasesNothing(t *testing.T) {
	refusing := func(op memstore.Op, prefix string) memstore.Fault {
		return func(_ context.Context, r memstore.Request, serve func(memstore.Request) error) error {
			if r.Op == op && strings.HasPrefix(r.Name, prefix) {
				return memstore.ErrRefused
			}
			return serve(r)
		}
	}
	inAPool(t, func(t *testing.T, p *pool) {
		with := func(fault memstore.Fault, check func(*machine)) {
			m := p.machine(reckless)
			m.store.SetFault(fault)
			check(m)
			require.Equal(t, 1, strings.Count(m.warnings.String(), "\n"), m.warnings.String())
			require.Contains(t, m.warnings.String(), "the store has failed")
		}
		with(memstore.Refuse, func(m *machine) { m.succeeds(apply...) })
		with(refusing(memstore.Put, ""), func(m *machine) { m.succeeds(plan...) })
		p.killPlan()
		with(memstore.Refuse, func(m *machine) { m.keeps("the store refuses") })
		with(refusing(memstore.Get, ""), func(m *machine) { m.keeps("the evidence could not be read") })
		with(refusing(memstore.Put, ""), func(m *machine) { m.keeps("could not be claimed") })
		with(refusing(memstore.Put, "audit/entries/"), func(m *machine) { m.keeps("until the audit log can be written") })
		require.True(t, p.machine(auto).succeeds(plan...).Unlocked, "none of them has used up the lock's one release")
	})
}

func TestStoreThatHangsStopsNothing(t *testing.T) {
	testkit.SkipInSample(t) // it waits for 8 s
	inAPool(t, func(t *testing.T, p *pool) {
		m := p.machine(auto)
		m.store.SetFault(memstore.Hang)
		m.succeeds(plan...)
		require.Equal(t, 1, strings.Count(m.warnings.String(), "\n"), m.warnings.String())
	})
}

func TestStoreRequestsDoNotGrow(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		// How often a run renews its one record depends on how long it takes.
		requestsOfAPlan := func() (ops []memstore.Op) {
			m := p.machine(auto)
			m.succeeds(plan...)
			for _, r := range m.store.Served() {
				ops = append(ops, r.Op)
			}
			return slices.Compact(ops)
		}
		least := []memstore.Op{memstore.List, memstore.Put, memstore.Delete}
		require.Equal(t, least, requestsOfAPlan())
		require.Empty(t, p.bucket.Names(""))
		for n := range 100 {
			for _, folder := range []string{"open/runs", "open/killed", "open/unsaved", "audit/entries"} {
				p.bucket.Set(fmt.Sprintf("%s/%012x.0.%016x", folder, n, n), []byte("of another state"))
			}
		}
		require.Equal(t, least, requestsOfAPlan())
	})
}
