package cachedirtest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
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

func TestAStalledDownloadIsRetried(t *testing.T) {
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		w.failFirst(registry.Download, registry.Fault{Stall: make(chan struct{})})
		opts := execx.TerraformOptions()
		opts.Timeout = stallTimeout
		w.open(cachedir.Options{Exec: opts})
		require.GreaterOrEqual(t, w.init(w.root("", tfrig.Uses(alpha))).Attempts, 2)
		require.Contains(t, w.log.String(), `cause="timed out in a download"`)
	})
}

// stallTimeout is enough for an init on a busy machine.
const stallTimeout = 6 * time.Second

func TestATimeoutInTheBackendIsNeitherCutShortNorRetried(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	// Past the time at which a download would be killed.
	stall := sync.OnceFunc(func() { time.Sleep(stallTimeout + 3*time.Second) })
	slow := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		stall()
		reply.WriteHeader(http.StatusNotFound)
	}))
	defer slow.Close()
	w.open(cachedir.Options{Exec: execx.Options{Timeout: stallTimeout}})
	_, err := w.tryInit(t.Context(), w.root("", "terraform {\n backend \"http\" { address = \""+slow.URL+"\" }\n}"))
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "after 1 attempt: timed out")
	require.NotContains(t, err.Error(), "killed")
}

func TestInitOutlivesTheRegistry(t *testing.T) {
	forEachTool(t, []registry.Package{alpha, alpha2, beta}, func(t *testing.T, w *world) {
		config := tfrig.Uses(alpha)
		want := map[string]string{}
		for _, lock := range []string{w.fullEntry(alpha), w.macEntry(alpha)} {
			want[lock] = w.plain(lock, config)
			w.init(w.root(lock, config))
		}
		w.init(w.root("", config))
		answer := func(status int) {
			w.reg.SetFaults(func(registry.Request) registry.Fault { return registry.Fault{Status: status} })
		}
		answer(503)
		w.open(cachedir.Options{Retry: execx.Retry{Attempts: 1}})
		var dir string
		for lock, completed := range want {
			dir = w.root(lock, config)
			require.Equal(t, cachedir.Report{Attempts: 2, Reused: []string{alpha.String()}, Offline: true}, w.init(dir))
			require.Equal(t, completed, lockOf(t, dir))
			require.NoFileExists(t, dir+"/.terraform/plugin_path")
			requireNoBrokenLink(t, dir)
		}
		refuses := func(lock, config string, args ...string) {
			t.Helper()
			report, err := w.tryInit(t.Context(), w.root(lock, config), args...)
			require.Error(t, err)
			require.False(t, report.Offline)
		}
		refuses(w.fullEntry(alpha), config, "-upgrade")
		refuses("", config)
		refuses(w.fullEntry(alpha), tfrig.Uses(alpha, beta))
		refuses(entry(alpha, w.zipHashes(beta)...), config)
		answer(401)
		refuses(w.fullEntry(alpha), config)

		answer(0)
		require.NoError(t, tfrig.WriteRoot(dir, tfrig.Uses(alpha, beta)))
		_, err := w.rig.Run(dir, "init")
		require.NoError(t, err, "a later init asks the registry again")
		w.requireTidy()
	})
}

func TestTerraform013(t *testing.T) {
	runnable := registry.Package{Name: "alpha", Version: "1.0.0"}
	w := newWorld(t, testkit.Terraform013, runnable)
	require.NoError(t, w.rig.Configure(w.reg.MirrorConfig()))
	dir := w.root("", tfrig.Uses(runnable))
	for range 2 {
		w.init(dir)
		requireNoBrokenLink(t, dir)
		out, err := w.rig.Run(dir, "version")
		require.NoError(t, err)
		require.Contains(t, out, "alpha v1.0.0")
	}
	_, err := w.rig.Run(dir, "plan")
	require.ErrorContains(t, err, "Plugin version: 6", "it starts the provider, whose protocol is too new for it")
}
