package statelocktest

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/statelock"
)

const slowHasStarted = `terraform_data.slow","action":"create","stage":"started"`

func TestStoreKnowsALocalStateByItsLineageAndNotItsPath(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		require.NoError(t, os.Remove(filepath.Join(p.dir, ".terraform", "terraform.tfstate")))
		p.hcl = `resource "terraform_data" "earlier" {}`
		for _, isFirstApply := range []bool{false, true} {
			open := p.stallApplies()
			first := p.machine(cautious)
			if !isFirstApply {
				first.succeeds(append(apply, "-target=terraform_data.earlier")...)
			}
			file := filepath.Join(first.dir, "terraform.tfstate")
			before, _ := os.ReadFile(file)
			victim, _ := first.hold(slowHasStarted, secretApply...)
			victim.vanish()
			open()

			other := p.machine(cautious)
			if other.dir = first.dir; !isFirstApply {
				require.NoError(t, os.WriteFile(file, before, 0o600))
				require.ErrorIs(t, other.run(secretApply...).err, statelock.ErrUnsavedResources)
			}
			require.NoError(t, os.Remove(file))
			require.Nil(t, other.succeeds(secretApply...).KilledApply)
		}
	})
}

func TestStoreForgetsAnApplyThatWasOnlyTakenForKilled(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		open := p.stallApplies()
		live, other := p.machine(cautious), p.machine(cautious)
		live.opts.Silence = time.Hour
		apply, _ := live.hold(slowHasStarted, secretApply...)
		id := filepath.Base(p.bucket.Names("open/runs/")[0])[:12]
		_, err := other.guard().InspectApply(t.Context(), id, other.workspace()) // to name it is to declare it killed
		require.NoError(t, err)
		require.NotEmpty(t, p.bucket.Names("open/killed/"))

		open()
		require.NoError(t, apply.wait().err)
		p.requireOnlyAudit()
		require.Empty(t, other.state().Killed)
	})
}
