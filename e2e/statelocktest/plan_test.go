package statelocktest

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/statelock"
)

func TestASavedPlanNeverReleasesAnotherStatesLock(t *testing.T) {
	onHTTP(t, func(t *testing.T, staging *site) {
		saved := filepath.Join(t.TempDir(), "staging.plan")
		require.NoError(t, staging.init().run(auto, append(plan, "-out="+saved)...).err)
		prod := staging.elsewhere(staging.tool)
		prod.hcl = prod.http.HCL("prod")
		prod.write().init()
		prod.http.SetHolder("prod", httpbackend.LockInfo{ID: "live"})
		staging.startRunner(askingPlan...).holding().killAll()

		r := prod.run(reckless, "apply", saved)
		require.ErrorContains(t, r.err, "initialised for", r.output)
		_, locked := prod.http.Holder("prod")
		require.True(t, locked)

		key := func(s *site, args ...string) string {
			key, err := statelock.Workspace{Dir: s.dir, Args: args, Env: s.rig.Env}.StateKey()
			require.NoError(t, err)
			return key
		}
		require.Equal(t, key(staging, "plan"), key(prod, "apply", saved))
		require.NotEqual(t, key(staging, "plan"), key(prod, "plan"))
		require.True(t, staging.run(auto, "apply", saved).Unlocked)
	})
}

func TestATofuPlanSuppliesTheVariablesOfItsBackend(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkit.Tofu, nil)
	s.hcl = strings.ReplaceAll(s.hcl, tfrig.Quote(s.http.URL(stateKey)), "var.address")
	address := "-var=address=" + s.http.URL(stateKey)
	require.NoError(t, s.write(`variable "address" {}`).run(auto, "init", address).err)
	require.NoError(t, s.run(auto, append(plan, address, "-out=saved")...).err)
	s.startRunner("plan", address).holding().killAll()
	r := s.run(auto, "apply", "-input=false", "saved")
	require.NoError(t, r.err, r.output)
	require.True(t, r.Unlocked)
}
