package commandtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

func TestARefusalEndsWithTheCommandThatEndsIt(t *testing.T) {
	eachTool(t, func(s *site) {
		dir := s.root()
		id := s.killPlan(dir, func() {
			require.Contains(s, s.run(dir, "procsafe status", 0), dir)
			require.Contains(s, s.run(dir, "PROCSAFE_ALLOW_RACY=1 procsafe unlock "+s.holder(), 1), "the holder is alive")
		})
		next := lastLine(s.refusal("/", "TF -chdir="+testkit.ShellQuote(dir)+" plan"))
		require.Contains(s, next, "procsafe unlock "+id)

		var status struct {
			Refused []struct {
				Lock   struct{ ID string }
				Holder string
			}
		}
		require.NoError(s, json.Unmarshal([]byte(s.run("/", "procsafe status -json", 0)), &status))
		require.Equal(s, id+" gone", status.Refused[0].Lock.ID+" "+status.Refused[0].Holder)

		require.Contains(s, s.run(dir, "PROCSAFE_ALLOW_RACY=1 procsafe unlock wrong", 1), id)
		require.Contains(s, lastLine(s.run(dir, "procsafe unlock "+id, 1)), "PROCSAFE_ALLOW_RACY=1")
		require.Equal(s, id, s.holder())
		s.run("/", next, 0)
		require.Empty(s, s.holder())
		require.Contains(s, s.run("/", next, 1), "it is not locked")
		require.Regexp(s, "(?s)refused.*"+id+".*released.*"+id, s.run("/", "procsafe audit", 0))
		require.Contains(s, s.run("/", "procsafe status", 0), "No lock is known to be in the way")

		for _, mode := range []string{"auto", "yes:"} {
			id = s.killPlan(dir, func() {})
			out := s.run(dir, "PROCSAFE_ALLOW_RACY=1 PROCSAFE_FORCE_UNLOCK="+strings.Replace(mode, ":", ":"+id, 1)+" TF plan", 0)
			require.Contains(s, out, "released state lock "+id)
		}
	})
}

func TestALocksTextNeverActsOnTheTerminalOrTheShell(t *testing.T) {
	s := newSite(t, testkit.Tofu)
	dir := s.root()
	s.backend.SetHolder("prod", httpbackend.LockInfo{ID: "-$(touch x)'\a\u009b2J", Who: "\x1b]0;title\a@\u202ehost", Created: time.Now()})
	next := lastLine(s.run(dir, "TF plan", 1))
	for _, command := range []string{"procsafe status", "procsafe status -json", "procsafe audit", "procsafe audit -json", next} {
		out := s.run(dir, command, 0)
		require.Contains(t, out, "touch x")
		require.False(t, strings.ContainsAny(out, "\x1b\a\u009b\u202e"), out)
	}
	require.Empty(t, s.holder())
	require.NoFileExists(t, dir+"/x")
}

func TestPruneAndDoctor(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.root(tfrig.Uses(provider))
	require.NotContains(t, s.run(dir, "procsafe prune -max-size 0", 0), provider.Name)
	require.Contains(t, s.run(dir, "rm -r .terraform; procsafe prune -max-size 1KiB -dry-run", 0), provider.Name)
	out := s.run(dir, "procsafe prune -unused-for 1ns -json", 0)
	require.Contains(t, out, provider.Name)
	require.Contains(t, out, `"http:`)
	require.Contains(t, s.run(dir, "procsafe status", 0), "providers: 0")

	checks := s.run(dir, "procsafe doctor -grace 330s -json", 0)
	require.True(t, json.Valid([]byte(checks)), checks)
	require.Contains(t, checks, "Terraform v1.")
	require.Contains(t, s.run(dir, "procsafe doctor -grace 30s", 1), "terminationGracePeriodSeconds")
	require.Contains(t, s.run(dir, "PROCSAFE_DIR=main.tf procsafe doctor", 1), "writable directory")
	require.Contains(t, s.run(dir, "PROCSAFE_FORCE_UNLOCK=always procsafe doctor", 1), `"auto"`)
	require.Contains(t, s.run(dir, "PROCSAFE_DIR='~/x' procsafe doctor", 1), "PROCSAFE_DIR")
	require.Contains(t, s.run(dir, "PATH="+filepath.Dir(s.rig.Tool)+":$PATH procsafe doctor", 1), "put "+s.bin+" first on PATH")
}

func TestGitScanAndClean(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := t.TempDir()
	s.run(dir, "procsafe git scan .", 1)
	require.Regexp(t, `index.lock +(unknown|live)`, s.run(dir, "git init -q && touch .git/index.lock && procsafe git scan .", 0))
	s.run(dir, "procsafe git clean .", 1)
	require.FileExists(t, dir+"/.git/index.lock")
	s.run(dir, "procsafe git clean . -stale-after 1ms -exclusive -json", 0)
	require.NoFileExists(t, dir+"/.git/index.lock")
}

func TestMaxSizePrunesBehindTheCommand(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, other := s.root(tfrig.Uses(provider)), s.root()
	stamp := filepath.Join(s.data, "pruned-to-1024")
	awaitPrune := func() {
		require.Eventually(t, func() bool {
			info, err := os.Stat(stamp)
			pruner, _ := lockfile.Inspect(filepath.Join(s.data, "pruner.lock"))
			return err == nil && info.Size() == 0 && !pruner.Held
		}, testkit.Patience, 5*time.Millisecond)
	}
	const limited = "PROCSAFE_MAX_SIZE=1KiB TF validate"
	s.run(other, limited, 0)
	awaitPrune()
	require.Contains(t, s.run(dir, "rm -r .terraform; procsafe status", 0), "providers: 1", "it was in use")
	s.run(other, limited, 0)
	awaitPrune()
	require.Contains(t, s.run(dir, "procsafe status", 0), "providers: 1", "no prune was due")

	// The next pruner has to wait for this lock. Its caller reads two pipes to their end, and kills the group.
	held, err := lockfile.Acquire(t.Context(), filepath.Join(s.data, "cache/_procsafe/locks/prune"), lockfile.Options{})
	require.NoError(t, err)
	require.NoError(t, os.Chtimes(stamp, time.Time{}, time.Now().Add(-time.Hour)))
	_, err = execx.Run(t.Context(), s.sh(other, limited+" 7>&1 | cat"),
		execx.Options{Timeout: testkit.Patience, Leftovers: execx.StopAll})
	require.NoError(t, err)
	require.Contains(t, s.run(dir, "procsafe status", 0), "providers: 1")
	require.NoError(t, held.Release())
	awaitPrune()
	require.Contains(t, s.run(dir, "procsafe status", 0), "providers: 0")

	require.NoError(t, os.WriteFile(stamp, []byte("unfinished\n"), 0o600)) // as a killed pruner leaves it
	s.run(other, limited, 0)
	awaitPrune()

	out := s.run(other, "PROCSAFE_MAX_SIZE=lots PROCSAFE_SKIP_INIT=maybe TF validate", 0)
	require.Contains(t, out, `PROCSAFE_MAX_SIZE is "lots": write a size`)
	require.Contains(t, out, "PROCSAFE_SKIP_INIT is neither 1 nor 0")
	require.Contains(t, s.run(other, "PROCSAFE_MAX_SIZE=lots procsafe doctor", 1), "PROCSAFE_MAX_SIZE")
}
