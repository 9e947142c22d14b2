// Package cachedirtest tests cachedir with real terraform and tofu.
package cachedirtest

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Helpers{"runner": playRunner, "route": playRoute})
}

// playRunner inits its directory on a cache: runner CACHE TOOL.
func playRunner(args []string) int {
	cache, err := cachedir.Open(args[0], cachedir.Options{})
	if err == nil {
		_, err = cache.Init(context.Background(), func() *exec.Cmd {
			cmd := exec.Command(args[1], "init", "-input=false")
			cmd.Stderr = os.Stderr
			return cmd
		})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

const lockName = ".terraform.lock.hcl"

var (
	tools = []testkit.Tool{testkit.Terraform15, testkit.Terraform, testkit.Tofu}

	alpha  = registry.Package{Name: "alpha", Version: "1.0.0", Stub: true}
	alpha2 = registry.Package{Name: "alpha", Version: "1.1.0", Stub: true}
	beta   = registry.Package{Name: "beta", Version: "2.0.0", Stub: true}
)

// anyVersion is the provider with a range for its constraint.
func anyVersion(pkg registry.Package) registry.Package {
	pkg.Version = ">= 1.0.0"
	return pkg
}

// A world is a registry, a tool and a cache.
type world struct {
	t     *testing.T
	reg   *registry.Registry
	rig   *tfrig.Rig
	dir   string
	cache *cachedir.Cache
	log   *logRecorder
}

func newWorld(t *testing.T, tool testkit.Tool, packages ...registry.Package) *world {
	t.Parallel()
	w := &world{t: t, reg: registry.ForTest(t, packages...), dir: t.TempDir(), log: newLogRecorder()}
	w.rig = tfrig.ForTest(t, tool, w.reg)
	// The tools' own retry waits a second.
	w.rig.Env = append(w.rig.Env, "TF_REGISTRY_DISCOVERY_RETRY=0", "TF_PROVIDER_DOWNLOAD_RETRY=0")
	w.open(cachedir.Options{})
	return w
}

func forEachTool(t *testing.T, packages []registry.Package, test func(*testing.T, *world)) {
	t.Parallel()
	for _, tool := range testkit.Sample(t, "", tools...) {
		t.Run(tool.String(), func(t *testing.T) { test(t, newWorld(t, tool, packages...)) })
	}
}

func (w *world) open(opts cachedir.Options) {
	opts.Logger = w.log.logger()
	if opts.Retry.Initial == 0 {
		opts.Retry = execx.Retry{Initial: time.Millisecond, Attempts: opts.Retry.Attempts}
	}
	var err error
	w.cache, err = cachedir.Open(w.dir, opts)
	require.NoError(w.t, err)
}

// root makes a workspace with that lock file, unless it is "".
func (w *world) root(lock string, blocks ...string) string {
	dir := w.t.TempDir()
	require.NoError(w.t, tfrig.WriteRoot(dir, blocks...))
	if lock != "" {
		write(w.t, filepath.Join(dir, lockName), lock)
	}
	return dir
}

func (w *world) tryInit(ctx context.Context, dir string, args ...string) (cachedir.Report, error) {
	return w.cache.Init(ctx, func() *exec.Cmd {
		return w.rig.Command(dir, append([]string{"init", "-input=false"}, args...)...)
	})
}

func (w *world) init(dir string, args ...string) cachedir.Report {
	w.t.Helper()
	report, err := w.tryInit(w.t.Context(), dir, args...)
	require.NoError(w.t, err, outputOf(err))
	return report
}

// initAll runs the inits at once.
func (w *world) initAll(dirs []string, args ...string) {
	w.t.Helper()
	errs := make([]error, len(dirs))
	var running sync.WaitGroup
	for i, dir := range dirs {
		running.Go(func() { _, errs[i] = w.tryInit(w.t.Context(), dir, args...) })
	}
	running.Wait()
	for _, err := range errs {
		require.NoError(w.t, err, outputOf(err))
	}
}

// background starts an init, and returns where its error arrives.
func (w *world) background(ctx context.Context, dir string) <-chan error {
	ctx, cancel := context.WithCancel(ctx)
	result := make(chan error, 1)
	var running sync.WaitGroup
	running.Go(func() {
		_, err := w.tryInit(ctx, dir)
		result <- err
	})
	w.t.Cleanup(func() {
		cancel()
		running.Wait()
	})
	return result
}

// runner returns a process that inits dir on the cache.
func (w *world) runner(dir string) *exec.Cmd {
	cmd := testkit.Helper("runner", w.dir, w.rig.Tool)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, w.rig.Env, os.Stderr
	return cmd
}

func (w *world) plan(dir string) {
	w.t.Helper()
	_, err := w.rig.Run(dir, "plan", "-input=false")
	require.NoError(w.t, err)
}

// plain returns the lock file that an init with no cache leaves, and resets
// the count of downloads.
func (w *world) plain(lock, config string, args ...string) string {
	w.t.Helper()
	dir := w.root(lock, config)
	_, err := w.rig.Run(dir, append([]string{"init", "-input=false"}, args...)...)
	require.NoError(w.t, err)
	w.reg.ResetDownloads()
	return lockOf(w.t, dir)
}

// entry returns a provider block with the hashes.
func entry(pkg registry.Package, hashes ...string) string {
	return fmt.Sprintf("provider %q {\n  version = %q\n  hashes = [\"%s\"]\n}\n", pkg.Source(), pkg.Version, strings.Join(hashes, `", "`))
}

func (w *world) zipHashes(pkg registry.Package) []string {
	return []string{w.reg.Archive(pkg, registry.Native).ZH, w.reg.Archive(pkg, registry.Foreign).ZH}
}

func (w *world) fullEntry(pkg registry.Package) string {
	return entry(pkg, sorted(append(w.zipHashes(pkg), w.reg.Archive(pkg, registry.Native).H1))...)
}

func (w *world) macEntry(pkg registry.Package) string {
	return entry(pkg, sorted(append(w.zipHashes(pkg), w.reg.Archive(pkg, registry.Foreign).H1))...)
}

func sorted(texts []string) []string { return slices.Sorted(slices.Values(texts)) }

// installed returns the path of the provider's executable in a workspace.
func installed(dir string, pkg registry.Package) string {
	return filepath.Join(dir, ".terraform", "providers", pkg.Source(), pkg.Version, registry.Native, pkg.Executable())
}

// stored lists the directories of the stored packages, by the documented format.
func (w *world) stored() []string {
	dirs, err := filepath.Glob(filepath.Join(w.dir, "_procsafe/packages/*/*/*/*/*/*"))
	require.NoError(w.t, err)
	return dirs
}

// requireTidy checks that every stored package has the hash that names it, and
// that no init has left anything behind.
func (w *world) requireTidy() {
	w.t.Helper()
	for _, dir := range w.stored() {
		h1, err := dirhash.HashDir(filepath.Join(dir, "files"), "", dirhash.Hash1)
		require.NoError(w.t, err)
		require.Equal(w.t, h1Of(w.t, filepath.Base(dir)), h1)
	}
	for _, pattern := range []string{filepath.Join(w.dir, "_procsafe/work/*"), filepath.Join(w.rig.TempDir(), "terraform-provider*")} {
		left, err := filepath.Glob(pattern)
		require.NoError(w.t, err)
		require.Empty(w.t, left)
	}
}

var stagePattern = regexp.MustCompile(`/_procsafe/work/`)

func requireNoBrokenLink(t *testing.T, dir string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(path); notLink == nil {
			require.NotRegexp(t, stagePattern, target)
			_, err = os.Stat(path)
		}
		return err
	}))
}
