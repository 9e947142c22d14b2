package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// The soak's clean bill is worth something only if its checks can fail.

func TestMain(m *testing.M) { testkit.Main(m, nil) }

func TestGitWitnessSeesALiveLockRemoved(t *testing.T) {
	for _, steal := range []bool{false, true} {
		dir, gate := t.TempDir(), testkit.TempGate(t)
		origin, err := gitrig.New(dir)
		require.NoError(t, err)
		_, err = origin.Commit(nil)
		require.NoError(t, err)
		report := filepath.Join(dir, "report")
		require.NoError(t, origin.OnCheckout(gitLockWitness(gate.Script(), report)))

		clone := origin.Git().Command(dir, "clone", origin.URL, "clone")
		require.NoError(t, clone.Start())
		require.NoError(t, gate.Await(t.Context()))
		if steal {
			require.NoError(t, os.Remove(filepath.Join(dir, "clone", ".git", "index.lock")))
		}
		gate.Open()

		require.Equal(t, steal, clone.Wait() != nil)
		require.Equal(t, steal, countLines(report) == 1)
	}
}

func TestStateWitnessSeesALiveLockReleased(t *testing.T) {
	backend := httpbackend.ForTest(t)
	witness, err := watchStateLocks(backend)
	require.NoError(t, err)
	defer witness.Close()
	rig, dir, gate := tfrig.ForTest(t, testkit.Terraform, nil), t.TempDir(), testkit.TempGate(t)
	require.NoError(t, tfrig.WriteRoot(dir, witness.hcl("state"), tfrig.Provisioned("x", gate.Script())))
	_, err = rig.Run(dir, "init")
	require.NoError(t, err)

	for stolen, alive := range []bool{false, true} {
		apply := rig.Command(dir, "apply", "-auto-approve")
		apply.Env = append(apply.Env, runIdentity()...)
		require.NoError(t, apply.Start())
		require.NoError(t, gate.Await(t.Context()))
		if !alive {
			testkit.KillTree(apply.Process.Pid)
		}
		holder, _ := backend.Holder("state")
		_, err = rig.Run(dir, "force-unlock", "-force", holder.ID)
		testkit.KillTree(apply.Process.Pid)
		require.Error(t, apply.Wait())

		require.NoError(t, err)
		require.Equal(t, stolen, witness.stolenLocks())
	}
}

func TestScheduleFollowsItsSeed(t *testing.T) {
	const minute = 60e9
	require.Equal(t, newSchedule(7, minute), newSchedule(7, minute))
	require.NotEqual(t, newSchedule(7, minute).faults, newSchedule(8, minute).faults)
}
