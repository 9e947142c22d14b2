package cachedirtest

import (
	"context"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/stretchr/testify/require"
)

// failFirst spoils the step until the cache has logged a further retry.
func (w *world) failFirst(step registry.Step, fault registry.Fault) {
	retries := w.log.count("msg=retrying")
	w.reg.SetFaults(func(req registry.Request) registry.Fault {
		if req.Step == step && w.log.count("msg=retrying") == retries {
			return fault
		}
		return registry.Fault{}
	})
}

func TestTransientFailuresAreRetried(t *testing.T) {
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		json := "-json"
		if w.rig.Tool == testkit.Terraform15.Path(t) {
			json = "-no-color" // its init has no -json
		}
		for _, test := range []struct {
			step         registry.Step
			fault        registry.Fault
			style, cause string
		}{
			{registry.Versions, registry.Fault{Status: 503}, "-input=false", "a server is unavailable"},
			{registry.Metadata, registry.Fault{Status: 429}, json, "a server is unavailable"},
			{registry.Checksums, registry.Fault{Status: 502}, "-no-color", "a server is unavailable"},
			{registry.Download, registry.Fault{Status: 500}, "-no-color", "a server is unavailable"},
			{registry.Download, registry.Fault{Drop: true}, json, "a connection was lost"},
			{registry.Versions, registry.Fault{Drop: true}, "-input=false", "a connection was lost"},
		} {
			w.dir, w.log = t.TempDir(), newLogRecorder()
			w.open(cachedir.Options{})
			w.failFirst(test.step, test.fault)
			report, err := w.tryInit(t.Context(), w.root("", tfrig.Uses(alpha)), test.style)
			require.NoError(t, err, "%+v\n%s", test, outputOf(err))
			require.Equal(t, 2, report.Attempts)
			require.Contains(t, w.log.String(), `msg=retrying cause="`+test.cause+`" attempt=2`)
			w.requireTidy()
		}
	})
}

func TestPermanentFailuresAreTriedOnce(t *testing.T) {
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		for status, pkg := range map[int]registry.Package{0: alpha2, 404: alpha, 401: alpha} {
			w.reg.SetFaults(func(registry.Request) registry.Fault { return registry.Fault{Status: status} })
			report, err := w.tryInit(t.Context(), w.root("", tfrig.Uses(pkg)))
			require.ErrorContains(t, err, "after 1 attempt")
			require.NotContains(t, err.Error(), pkg.Name)
			require.Contains(t, outputOf(err), pkg.Name)
			var exit *exec.ExitError
			require.ErrorAs(t, err, &exit)
			require.Equal(t, 1, report.Attempts)
		}
	})
}

func TestNoLockIsHeldWhileBackingOff(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	w.open(cachedir.Options{Retry: execx.Retry{Initial: time.Hour}})
	w.failFirst(registry.Download, registry.Fault{Status: 503})
	dir := w.root("", tfrig.Uses(alpha))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	sleeper := w.background(ctx, dir)
	w.log.await(t, "msg=retrying", 1)

	require.Zero(t, w.init(dir).Waited)
	cancel()
	require.ErrorIs(t, receive(t, sleeper), context.Canceled)
}

func TestAFailedInitKeepsWhatItsLockFileVouchesFor(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha, beta)
	var failed atomic.Bool
	w.reg.SetFaults(func(req registry.Request) registry.Fault {
		return registry.Fault{Drop: req.Step == registry.Download && req.Name == beta.Name && !failed.Swap(true)}
	})
	report := w.init(w.root(w.fullEntry(alpha)+w.fullEntry(beta), tfrig.Uses(alpha, beta)))
	require.Equal(t, cachedir.Report{Attempts: 2, Downloaded: []string{alpha.String(), beta.String()}}, report)
	require.Equal(t, 1, w.reg.Downloads(alpha))
}

func TestAStallHoldsUpOnlyWhoNeedsThatPackage(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"no lock file", "lock file"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, testkit.Terraform, alpha, alpha2, beta)
			root := func(packages ...registry.Package) string {
				lock := ""
				for _, pkg := range packages {
					if kind == "lock file" {
						lock += w.fullEntry(pkg)
					}
				}
				return w.root(lock, tfrig.Uses(packages...))
			}
			arrived, release := w.stall(alpha)
			stuck := w.background(t.Context(), root(alpha, beta))
			receive(t, arrived)

			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			impatient, patient := w.background(ctx, root(alpha, beta)), w.background(t.Context(), root(alpha))
			w.log.await(t, "waiting for another init to fetch", 2)
			require.Zero(t, w.init(root(alpha2)).Waited, "another release of it")
			w.init(root(beta))
			cancel()
			require.ErrorIs(t, receive(t, impatient), context.Canceled)

			release()
			require.NoError(t, receive(t, stuck))
			require.NoError(t, receive(t, patient))
			require.Equal(t, 1, w.reg.Downloads(alpha))
			w.requireTidy()
		})
	}
}

// Terraform 1.15 ignores the signal there, and the grace is longer than the
// test's patience.
func TestAStopInAStalledDownloadRestoresTheLockFile(t *testing.T) {
	forEachTool(t, []registry.Package{alpha, beta}, func(t *testing.T, w *world) {
		w.init(w.root("", tfrig.Uses(alpha)))
		arrived, _ := w.stall(beta)
		lock := w.macEntry(alpha)
		dir := w.root(lock, tfrig.Uses(alpha, beta))
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		result := w.background(ctx, dir)
		receive(t, arrived)
		cancel()
		require.ErrorIs(t, receive(t, result), context.Canceled)
		require.Equal(t, lock, lockOf(t, dir))
		requireNoBrokenLink(t, dir)
		w.requireTidy()
	})
}

func TestATimeoutIsNotRetried(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	w.stall(alpha)
	w.open(cachedir.Options{Exec: execx.Options{Timeout: time.Second}})
	err := receive(t, w.background(t.Context(), w.root("", tfrig.Uses(alpha))))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "after 1 attempt: timed out")
}
