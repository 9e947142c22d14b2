package cachedirtest

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestWrongHashesFailOnAWarmCache(t *testing.T) {
	config := tfrig.Uses(alpha)
	forEachTool(t, []registry.Package{alpha, beta}, func(t *testing.T, w *world) {
		good := w.root("", config)
		w.init(good)
		foreign := w.reg.Archive(alpha, registry.Foreign)
		for _, hashes := range [][]string{{w.reg.Archive(beta, registry.Native).H1}, w.zipHashes(beta), {foreign.H1, foreign.ZH}} {
			lock := entry(alpha, hashes...)
			dir := w.root(lock, config)
			report, err := w.tryInit(t.Context(), dir)
			require.ErrorContains(t, err, "does not match its checksums", outputOf(err))
			require.Equal(t, 1, report.Attempts)
			require.Equal(t, lock, lockOf(t, dir))
			require.NoFileExists(t, installed(dir, alpha))
		}
		require.FileExists(t, installed(good, alpha))
		w.requireTidy()
	})
}

func TestHashesThatOneWorkspaceListedReachNoOther(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha, beta)
	config := tfrig.Uses(alpha)
	want := w.plain("", config)
	w.init(w.root(entry(alpha, append(w.zipHashes(alpha), w.zipHashes(beta)...)...), config))
	dir := w.root("", config)
	w.init(dir)
	require.Equal(t, want, lockOf(t, dir))
}

func TestBytesThatAWorkspaceChoseStayThere(t *testing.T) {
	config := tfrig.Uses(alpha)
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		// Another build of the release stands for the workspace's own bytes.
		chosen := read(t, w.reg.Archive(alpha, registry.Foreign).Path)
		vendor := func(mirror string, args ...string) string {
			dir := w.root("", config)
			write(t, filepath.Join(dir, mirror, alpha.Source(), "terraform-provider-alpha_1.0.0_"+registry.Native+".zip"), chosen)
			w.init(dir, args...)
			require.Contains(t, read(t, installed(dir, alpha)), registry.Foreign)
			requireNoBrokenLink(t, dir)
			require.Empty(t, w.stored())
			return dir
		}
		first := vendor("terraform.d/plugins")
		again := vendor("vendor", "-plugin-dir", "vendor")
		require.NoError(t, w.rig.Configure(tfrig.FilesystemMirror("./mine")))
		vendor("mine")
		require.NoError(t, w.rig.Configure(""))

		_, err := w.tryInit(t.Context(), w.root(lockOf(t, first), config))
		require.Error(t, err, "as a plain init fails with that lock file")
		honest := w.root("", config)
		w.init(honest)
		require.NotContains(t, read(t, installed(honest, alpha)), registry.Foreign)
		require.NoError(t, os.Remove(filepath.Join(again, lockName)))
		w.open(cachedir.Options{NoReplay: true})
		w.init(again)
		require.Len(t, w.stored(), 1, "the tool remembers -plugin-dir, but not for init")
		w.open(cachedir.Options{})

		unpacked := w.root("", config)
		write(t, filepath.Join(unpacked, "terraform.d/plugins", alpha.Source(), alpha.Version, registry.Native, alpha.Executable()), "mine")
		w.init(unpacked)
		require.Equal(t, "mine", read(t, installed(unpacked, alpha)), "nor does the cache override them")
		requireNoBrokenLink(t, unpacked)
	})
}

func TestReplayKeepsToItsSettingsAndItsTool(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	config := tfrig.Uses(alpha)
	w.init(w.root("", config))

	require.NoError(t, w.rig.Configure(w.reg.MirrorConfig()))
	want := w.plain("", config)
	dir := w.root("", config)
	w.init(dir)
	require.Equal(t, want, lockOf(t, dir))
	require.NotContains(t, want, "zh:")

	// InitFunc learns which tool it runs only from the lock file.
	require.NoError(t, w.rig.Configure(""))
	w.rig.Tool = testkit.Tofu.Path(t)
	want = w.plain("", config)
	for _, attempts := range []int{2, 1} {
		dir = w.root("", config)
		report, err := w.initFunc(dir, func() {})
		require.NoError(t, err)
		require.Equal(t, attempts, report.Attempts)
		require.Equal(t, want, lockOf(t, dir))
	}
	require.Equal(t, 1, w.reg.Downloads())
}

// initFunc calls before each time that the tool is about to start.
func (w *world) initFunc(dir string, before func()) (cachedir.Report, error) {
	return w.cache.InitFunc(w.t.Context(), cachedir.Workspace{Dir: dir, Env: w.rig.Env}, func(_ context.Context, extraEnv map[string]string) error {
		before()
		_, err := withEnv(w.rig.Command(dir, "init", "-input=false"), extraEnv).Output()
		return err
	})
}

func TestNoReplayAddsNothing(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	w.open(cachedir.Options{NoReplay: true})
	config := tfrig.Uses(alpha)
	want := w.plain("", config)
	for _, lock := range []string{"", "", want} {
		dir := w.root(lock, config)
		w.init(dir)
		require.Equal(t, want, lockOf(t, dir))
	}
	require.Equal(t, 2, w.reg.Downloads())
	require.Len(t, w.stored(), 1)
}

func TestAReadOnlyLockFileIsNeverWritten(t *testing.T) {
	config := tfrig.Uses(alpha)
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		w.init(w.root("", config))
		w.rig.Env = append(w.rig.Env, "TF_CLI_ARGS_init=-lockfile=readonly")
		for lock, reused := range map[string]int{w.macEntry(alpha): 0, w.fullEntry(alpha): 1} {
			dir := w.root(lock, config)
			before, err := os.Stat(filepath.Join(dir, lockName))
			require.NoError(t, err)
			require.Len(t, w.init(dir).Reused, reused)
			after, err := os.Stat(filepath.Join(dir, lockName))
			require.NoError(t, err)
			require.True(t, os.SameFile(before, after))
			require.Equal(t, lock, lockOf(t, dir))
			require.FileExists(t, installed(dir, alpha))
		}
		w.requireTidy()
	})
}

func TestALockFileThatCannotBeReadIsLeftToTheTool(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	config := tfrig.Uses(alpha)
	w.init(w.root("", config))
	for lock, message := range map[string]string{
		"<<<<<<< HEAD\n" + w.fullEntry(alpha):                     "Argument or block definition required",
		strings.Replace(w.macEntry(alpha), "/test/", "/Test/", 1): "Non-normalized provider source address",
	} {
		dir := w.root(lock, config)
		_, err := w.tryInit(t.Context(), dir)
		require.Contains(t, outputOf(err), message)
		require.Equal(t, lock, lockOf(t, dir))
	}

	huge := w.root(w.fullEntry(alpha)+"# "+strings.Repeat("x", 4<<20)+"\n", config)
	require.Equal(t, []string{alpha.String()}, w.init(huge).Downloaded)
	require.FileExists(t, installed(huge, alpha))
}

func TestRememberedHashesLastADayAndOneVersionOfTheTool(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	downloads := func() int { return len(w.init(w.root("", tfrig.Uses(alpha))).Downloaded) }
	require.Equal(t, []int{1, 0}, []int{downloads(), downloads()})
	w.rig.Tool = testkit.Terraform15.Path(t)
	require.Equal(t, []int{1, 0}, []int{downloads(), downloads()})

	records, _ := filepath.Glob(w.stored()[0] + "/replay-*.json")
	old := time.Now().Add(-25 * time.Hour).Format(time.RFC3339)
	write(t, records[0], regexp.MustCompile(`"at":"[^"]*"`).ReplaceAllString(read(t, records[0]), `"at":"`+old+`"`))
	require.Equal(t, []int{1, 0}, []int{downloads(), downloads()})
}
