//go:build unix

package cachedir

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/tfconfig"
	"github.com/stretchr/testify/require"
)

func TestWhoWaitsForASilentInit(t *testing.T) {
	for name, test := range map[string]struct {
		providers, itsModules, myModules []string
		downloading, waits               bool
	}{
		"its one download has stalled": {providers: []string{"a/a"}, downloading: true, waits: true},
		"one of two downloads has":     {providers: []string{"a/a", "a/b"}, downloading: true, waits: true},
		"its backend is silent":        {providers: []string{"a/a"}},
		"the same with two providers":  {providers: []string{"a/a", "a/b"}},
		"it clones a module":           {providers: []string{"a/a"}, itsModules: []string{"m"}},
		"we need another module":       {providers: []string{"a/a", "a/b"}, itsModules: []string{"m"}, myModules: []string{"n"}},
		"we need that module too":      {providers: []string{"a/a"}, itsModules: []string{"m"}, myModules: []string{"m"}, waits: true},
	} {
		c := newCache(t, Options{})
		claimFor := func(modules []string) (*attempt, bool) {
			a := &attempt{job: &job{Cache: c.Cache}, ws: &workspace{readable: true}, claims: &claims{store: c.store}}
			a.forecast.config = tfconfig.Config{Unread: modules}
			t.Cleanup(a.claims.releaseAll)
			var wants []want
			for _, provider := range test.providers {
				wanted, _ := a.wantFor(need{name: provider}, nil)
				wants = append(wants, wanted)
			}
			_, busy, err := a.claims.tryFor(t.Context(), wants, modules, a.claimOptions())
			require.NoError(t, err)
			return a, busy != nil
		}
		silent, _ := claimFor(test.itsModules)
		(&watcher{attempt: silent}).review(t.Context(), sighting{idle: time.Minute, downloading: test.downloading})
		_, waits := claimFor(test.myModules)
		require.Equal(t, test.waits, waits, name)
	}
}

func TestOnlyTheToolItselfIsRunForAPrefetch(t *testing.T) {
	dir := t.TempDir()
	for name, size := range map[string]int64{"terraform1.5.7": 80 << 20, "terraform": 300, "manager": 80 << 20} {
		write(t, filepath.Join(dir, name), "")
		require.NoError(t, os.Truncate(filepath.Join(dir, name), size))
	}
	require.NoError(t, os.Symlink("manager", filepath.Join(dir, "tofu")))
	for name, bare := range map[string]bool{"terraform1.5.7": true, "terraform": false, "manager": false, "tofu": false} {
		require.Equal(t, bare, (&command{cmd: exec.Command(filepath.Join(dir, name), "init")}).isBare(dir), name)
	}
}
