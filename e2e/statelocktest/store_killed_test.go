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

// Neither a first apply nor an encrypted plan shows a lineage, so the path is all that there is to go by.
func TestStoreBlocksALocalStateThatHasNoLineage(t *testing.T) {
	inAPool(t, func(t *testing.T, p *pool) {
		require.NoError(t, os.Remove(filepath.Join(p.dir, ".terraform", "terraform.tfstate")))
		p.hcl = `resource "terraform_data" "other" {}`
		open := p.stallApplies()
		first := p.machine(cautious)
		victim, _ := first.hold(slowHasStarted, secretApply...)
		victim.vanish()
		open()

		other := p.machine(cautious)
		other.dir = first.dir
		require.NoError(t, os.Remove(filepath.Join(first.dir, "terraform.tfstate")))
		require.ErrorIs(t, other.run(secretApply...).err, statelock.ErrUnsavedResources)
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
