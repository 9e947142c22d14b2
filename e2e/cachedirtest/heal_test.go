package cachedirtest

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	kills = flag.Int("kills", 8, "inits that TestKillAtAnyMoment kills")
	seed  = flag.Uint64("seed", 1, "seed of TestKillAtAnyMoment")
)

// overwrite keeps the size, the modification time and the mode.
func overwrite(t *testing.T, path string) {
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.NoError(t, os.Chmod(path, 0o755))
	require.NoError(t, os.WriteFile(path, bytes.Repeat([]byte{'#'}, int(info.Size())), 0))
	require.NoError(t, os.Chmod(path, info.Mode()))
	require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
}

func TestDamageIsHealed(t *testing.T) {
	config := tfrig.Uses(alpha)
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		first := w.root("", config)
		w.init(first)
		want, path := lockOf(t, first), installed(first, alpha)
		content := read(t, path)
		requireHealed := func(dir string) {
			require.Equal(t, want, lockOf(t, dir))
			require.Equal(t, content, read(t, installed(dir, alpha)))
			w.requireTidy()
		}

		require.NoError(t, os.Truncate(path, 1)) // as by a plain init that is killed while it unpacks
		dir := w.root("", config)
		require.Equal(t, cachedir.Report{Attempts: 1, Downloaded: []string{alpha.String()}}, w.init(dir))
		requireHealed(dir)
		require.Len(t, read(t, path), 1, "an init writes in no other workspace")
		w.init(first)
		requireHealed(first)

		// The tool's hashes leave out modes.
		require.NoError(t, os.Chmod(path, 0o644))
		for _, sharer := range []string{first, dir} {
			w.init(sharer)
			requireHealed(sharer)
			info, err := os.Stat(installed(sharer, alpha))
			require.NoError(t, err)
			require.NotZero(t, info.Mode()&0o100)
		}

		// Damage that leaves no trace is found by the tool.
		for _, lock := range []string{"", entry(alpha, w.zipHashes(alpha)...), want} {
			path = installed(dir, alpha) // the last workspace has the file that is stored now
			overwrite(t, path)
			dir = w.root(lock, config)
			w.init(dir)
			requireHealed(dir)
			w.init(w.root("", config)) // what was set aside took its lessons along
		}
	})
}

func TestARunningPlanIsNotDisturbed(t *testing.T) {
	program := registry.Package{Name: "alpha", Version: "1.0.0"}
	w := newWorld(t, testkit.Terraform, program)
	// besidePlan starts a second init while a plan is running the provider.
	besidePlan := func(init func(dir string) error) (initErr, planErr error) {
		gate := testkit.TempGate(t)
		planning := w.root("", tfrig.Requires(program), tfrig.Pause(program, gate.Script()))
		require.NoError(t, init(planning))
		plan := w.rig.Command(planning, "plan")
		require.NoError(t, plan.Start())
		require.NoError(t, gate.Await(t.Context()))
		initErr = init(w.root("", tfrig.Uses(program)))
		gate.Open()
		return initErr, plan.Wait()
	}

	w.rig.Env = append(w.rig.Env, "TF_PLUGIN_CACHE_DIR="+t.TempDir())
	initErr, _ := besidePlan(func(dir string) error {
		_, err := w.rig.Run(dir, "init", "-no-color")
		return err
	})
	require.ErrorContains(t, initErr, "busy", "the harm, with inits that do not even overlap")

	w.open(cachedir.Options{NoReplay: true}) // so that it too downloads again
	initErr, planErr := besidePlan(func(dir string) error {
		_, err := w.tryInit(t.Context(), dir)
		return err
	})
	require.NoError(t, initErr)
	require.NoError(t, planErr)
}

func TestWhatAKilledInitLeavesIsSwept(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	dir := w.root("", tfrig.Uses(alpha))
	arrived, release := w.stall(alpha)
	killMidDownload := func(pattern string, start func() (int, func() error)) {
		pid, wait := start()
		receive(t, arrived)
		require.Eventually(t, func() bool {
			zips, _ := filepath.Glob(filepath.Join(pattern, "terraform-provider*"))
			return len(zips) > 0
		}, testkit.Patience, time.Millisecond)
		testkit.KillTree(pid)
		require.Error(t, wait())
	}

	harm := t.TempDir()
	plain := w.rig.Command(dir, "init")
	plain.Env = append(plain.Env, "TMPDIR="+harm)
	killMidDownload(harm, func() (int, func() error) {
		require.NoError(t, plain.Start())
		return plain.Process.Pid, plain.Wait
	})
	zips, err := os.ReadDir(harm)
	require.NoError(t, err)
	require.NotEmpty(t, zips, "the harm")

	runner := w.runner(dir)
	killMidDownload(filepath.Join(w.dir, "_procsafe/work/*/tmp"), func() (int, func() error) {
		require.NoError(t, runner.Start())
		return runner.Process.Pid, runner.Wait
	})
	require.Empty(t, w.stored())
	release()
	w.init(w.root("", tfrig.Uses(alpha)))
	require.Contains(t, w.log.String(), "removed what a dead run left")
	w.requireTidy()
}

// The moment is a random part of the time that the same init took before.
func TestKillAtAnyMoment(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha, beta)
	config := tfrig.Uses(anyVersion(alpha), beta)
	want := w.plain("", config)
	locks := []string{"", want, entry(alpha, w.zipHashes(alpha)...) + entry(beta, w.zipHashes(beta)...), w.fullEntry(beta)}
	random := rand.New(rand.NewPCG(*seed, 0))
	started := time.Now()
	require.NoError(t, w.runner(w.root("", config)).Run())
	usual, landed := time.Since(started), 0

	for round := range *kills {
		if random.IntN(2) == 0 {
			w.dir = t.TempDir()
			w.open(cachedir.Options{})
		}
		dir := w.root(locks[round%len(locks)], config)
		runner := w.runner(dir)
		require.NoError(t, runner.Start())
		time.Sleep(time.Duration(random.Int64N(int64(usual))))
		testkit.KillTree(runner.Process.Pid)
		if runner.Wait() != nil {
			landed++
		}

		w.init(dir)
		require.Equal(t, want, lockOf(t, dir), "round %d", round)
		requireNoBrokenLink(t, dir)
		require.FileExists(t, installed(dir, alpha))
		w.requireTidy()
	}
	t.Logf("%d of %d kills came before the end of the init", landed, *kills)
}

func TestAFullDiskPublishesNothing(t *testing.T) {
	program := registry.Package{Name: "alpha", Version: "1.0.0"}
	w := newWorld(t, testkit.Terraform, program, beta)
	w.dir = t.TempDir()
	// The zip fits, and what it holds does not.
	if err := syscall.Mount("tmpfs", w.dir, "tmpfs", 0, "size=16m"); err != nil {
		t.Skip("a small file system takes the privilege to mount:", err)
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(w.dir, syscall.MNT_DETACH)) })
	w.open(cachedir.Options{})

	dir := w.root("", tfrig.Uses(program))
	report, err := w.tryInit(t.Context(), dir)
	require.ErrorContains(t, err, "the disk is full", outputOf(err))
	require.Equal(t, 1, report.Attempts)
	require.Empty(t, w.stored())
	requireNoBrokenLink(t, dir)
	w.requireTidy()

	// What cannot be shared is copied to the workspace's own file system.
	mac := w.root(w.macEntry(beta), tfrig.Uses(beta))
	w.init(mac, "-lockfile=readonly")
	require.FileExists(t, installed(mac, beta))
}

func TestACacheThatIsEmptiedDuringAnInit(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	arrived, release := w.stall(alpha)
	dir := w.root("", tfrig.Uses(alpha))
	result := w.background(t.Context(), dir)
	receive(t, arrived)
	require.NoError(t, os.Rename(w.dir, filepath.Join(t.TempDir(), "gone")))
	release()
	require.NoError(t, receive(t, result))
	require.Contains(t, w.log.String(), "emptied or replaced")
	w.plan(dir)
}

func TestPruneBesideRunningInits(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha, beta)
	done := make(chan struct{})
	var pruning sync.WaitGroup
	pruning.Go(func() {
		for {
			if _, err := w.cache.Prune(t.Context(), cachedir.PruneOptions{MaxBytes: 1}); err != nil {
				t.Error(err)
			}
			select {
			case <-done:
				return
			case <-time.After(5 * time.Millisecond):
			}
		}
	})
	defer pruning.Wait()
	defer close(done)
	config := tfrig.Uses(alpha, beta)
	for _, lock := range []string{"", w.fullEntry(alpha) + w.fullEntry(beta), ""} {
		dirs := []string{w.root(lock, config), w.root(lock, config), w.root(lock, config)}
		w.initAll(dirs)
		for _, dir := range dirs {
			require.FileExists(t, installed(dir, alpha))
			require.FileExists(t, installed(dir, beta))
			require.NoError(t, os.RemoveAll(dir))
		}
	}
	w.log.await(t, "pruned provider", 2)
	require.NotContains(t, w.log.String(), "retrying")
}
