package cachedirtest

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// lockKinds are the states that a root's lock file is found in.
var lockKinds = []struct {
	name string
	lock func(*world) string
	args []string
}{
	{"none", func(*world) string { return "" }, nil},
	{"matching", func(w *world) string { return w.fullEntry(alpha2) + w.fullEntry(beta) }, nil},
	{"zh only", func(w *world) string {
		return "# mine\n" + entry(alpha2, w.zipHashes(alpha2)...) + entry(beta, w.zipHashes(beta)...)
	}, nil},
	{"from a Mac", func(w *world) string {
		return "\ufeff" + strings.ReplaceAll(w.macEntry(alpha2)+w.macEntry(beta), "\n", " // saved on Windows\r\n")
	}, nil},
	{"partial", func(w *world) string { return w.fullEntry(beta) }, nil},
	{"upgrade", func(w *world) string { return w.fullEntry(alpha) + w.fullEntry(beta) }, []string{"-upgrade"}},
}

func TestEveryLockFileGivesAPlainResultFromOneDownload(t *testing.T) {
	t.Parallel()
	config := tfrig.Uses(anyVersion(alpha), beta)
	for _, source := range []string{"registry", "mirror"} {
		for _, kind := range lockKinds {
			for _, tool := range testkit.Sample(t, source+kind.name, tools...) {
				t.Run(tool.String()+"/"+source+"/"+kind.name, func(t *testing.T) {
					if source == "mirror" && kind.name != "partial" { // which has a provider with hashes, and one without
						testkit.SkipInSample(t)
					}
					w := newWorld(t, tool, alpha, alpha2, beta)
					if source == "mirror" {
						require.NoError(t, w.rig.Configure(w.reg.MirrorConfig()))
					}
					lock := kind.lock(w)
					want := w.plain(lock, config, kind.args...)
					dirs := []string{w.root(lock, config), w.root(lock, config)}
					w.initAll(dirs, kind.args...)

					// Nobody can ask a mirror about a release that the lock file has no hash for.
					for _, pkg := range []registry.Package{alpha2, beta} {
						downloads := 1
						if source == "mirror" && !strings.Contains(lock, pkg.Version) {
							downloads = len(dirs)
						}
						require.Equal(t, downloads, w.reg.Downloads(pkg), w.log)
					}
					for _, dir := range dirs {
						require.Equal(t, want, lockOf(t, dir))
						require.FileExists(t, installed(dir, alpha2))
						requireNoBrokenLink(t, dir)
					}
					require.NotContains(t, w.log.String(), "retrying")
					w.requireTidy()
				})
			}
		}
	}
}

func TestOneInstallServesEveryKindOfLockFile(t *testing.T) {
	config := tfrig.Uses(anyVersion(alpha), beta)
	forEachTool(t, []registry.Package{alpha, alpha2, beta}, func(t *testing.T, w *world) {
		want := w.plain("", config)
		first := w.init(w.root("", config))
		require.Equal(t, []string{alpha2.String(), beta.String()}, first.Downloaded)
		require.Empty(t, first.Reused)

		// As a kill between the tool's end and the cache's leaves it.
		onlyH1 := regexp.MustCompile(` *"zh:.*\n`).ReplaceAllString(want, "")
		// And as one before the tool's end does.
		h1 := w.reg.Archive(alpha2, registry.Native).H1
		primed := entry(alpha2, append(w.zipHashes(alpha2), h1, h1)...) + w.fullEntry(beta)
		for _, lock := range []string{"", want, onlyH1, primed, lockKinds[2].lock(w), lockKinds[4].lock(w)} {
			dir := w.root(lock, config)
			report := w.init(dir)
			require.Equal(t, first.Downloaded, report.Reused)
			require.Empty(t, report.Downloaded)
			require.Equal(t, 1, report.Attempts)
			require.Equal(t, want, lockOf(t, dir))
			if lock == "" || lock == want {
				w.plan(dir)
			}
		}
		require.Equal(t, 2, w.reg.Downloads())
	})
}

func TestProcessesDownloadOnce(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha, beta)
	var runners []*exec.Cmd
	for _, config := range []string{
		tfrig.Uses(alpha, beta), tfrig.Uses(beta, anyVersion(alpha)), tfrig.Uses(anyVersion(beta)),
		tfrig.Uses(anyVersion(alpha), anyVersion(beta)), tfrig.Uses(alpha),
	} {
		runners = append(runners, w.runner(w.root("", config)))
	}
	for _, runner := range runners {
		require.NoError(t, runner.Start())
	}
	for _, runner := range runners {
		require.NoError(t, runner.Wait())
	}
	require.Equal(t, 2, w.reg.Downloads())
	w.plan(runners[0].Dir)
	w.requireTidy()
}

func TestANewReleaseIsPickedUp(t *testing.T) {
	config := tfrig.Uses(anyVersion(alpha))
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		old := w.root("", config)
		w.init(old)
		require.NoError(t, w.reg.Publish(alpha2))
		want := w.plain("", config)

		dirs := []string{w.root("", config), w.root("", config), w.root("", config)}
		w.initAll(dirs)
		for _, dir := range dirs {
			require.Equal(t, want, lockOf(t, dir))
		}
		require.Equal(t, []string{alpha.String()}, w.init(old).Reused, "a lock file still pins")
		require.Equal(t, []string{alpha2.String()}, w.init(old, "-upgrade").Reused)
		require.Equal(t, want, lockOf(t, old))
		require.LessOrEqual(t, w.reg.Downloads(), len(dirs), "only the inits that met the release together")
	})
}
