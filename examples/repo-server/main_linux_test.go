package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

func TestSyncsManyAndReportsLocks(t *testing.T) {
	root := t.TempDir()
	opts := gitguard.Options{
		Git: testkit.GitNew.Path(t),
		Env: []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull},
	}
	git := func(args ...string) string {
		cmd := exec.Command(opts.Git, append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.invalid"}, args...)...)
		cmd.Dir, cmd.Env = root, opts.Env
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", out)
		return strings.TrimSpace(string(out))
	}
	var sources, commits []string
	for _, name := range []string{"a#main", "b", "a#main"} {
		dir, _, _ := strings.Cut(name, "#")
		if len(sources) < 2 {
			git("init", "-q", "-b", "main", dir)
			git("-C", dir, "commit", "-q", "--allow-empty", "-m", dir)
		}
		sources, commits = append(sources, "file://"+filepath.Join(root, name)), append(commits, git("-C", dir, "rev-parse", "HEAD"))
	}

	var out strings.Builder
	err := syncAll(t.Context(), &out, opts, 4, root+"/data", append(sources, sources[1]+"#missing"))
	require.EqualError(t, err, "source 4: gitguard sync: the remote has no such revision")
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	require.Len(t, lines, 3)
	var dir string
	for i, line := range lines {
		var commit string
		commit, dir, _ = strings.Cut(line, " ")
		require.Equal(t, commits[i], commit)
		require.Equal(t, commits[i], git("-C", dir, "rev-parse", "HEAD"))
	}

	lock, old := dir+"/.git/index.lock", time.Now().Add(-time.Hour)
	require.NoError(t, os.WriteFile(lock, nil, 0o666))
	require.NoError(t, os.Chtimes(lock, old, old))
	out.Reset()
	require.NoError(t, reportLocks(t.Context(), &out, opts, dir))
	require.Regexp(t, `^stale +\S+index.lock\n +it is 1h`, out.String())
	require.FileExists(t, lock)

	require.NoError(t, syncAll(t.Context(), &out, opts, 1, root+"/data", sources))
	require.NoFileExists(t, lock)
}
