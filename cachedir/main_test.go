//go:build unix

package cachedir

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Helpers{"ensure": playEnsure, "section": playSection, "die-filling": playDieFilling, "runner": playRunner})
}

// A testCache is a Cache with its directory and its log.
type testCache struct {
	*Cache
	t   *testing.T
	dir string
	log *syncBuffer
}

func newCache(t *testing.T, opts Options) *testCache { return openAt(t, t.TempDir(), opts) }

func openAt(t *testing.T, dir string, opts Options) *testCache {
	c := &testCache{t: t, dir: dir, log: &syncBuffer{}}
	opts.Logger = slog.New(slog.NewTextHandler(c.log, nil))
	if opts.Retry.Initial == 0 {
		opts.Retry.Initial = time.Millisecond
	}
	var err error
	c.Cache, err = Open(dir, opts)
	require.NoError(t, err)
	c.network = fakeRegistry{}
	return c
}

// A fakeRegistry confirms the hashes that [install] records, with no network.
type fakeRegistry struct{}

func (fakeRegistry) RoundTrip(req *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	if release, ok := strings.CutPrefix(req.URL.Path, "/providers/test/"); ok {
		name, _, _ := strings.Cut(release, "/")
		fmt.Fprintf(reply, `{"shasum":"%x","shasums_url":"/sums/%[1]x"}`, sha256.Sum256([]byte(name)))
	} else if sum, ok := strings.CutPrefix(req.URL.Path, "/sums/"); ok {
		fmt.Fprintln(reply, sum, "provider.zip")
	} else {
		fmt.Fprint(reply, `{"providers.v1":"/providers/"}`)
	}
	response := reply.Result()
	response.Request = req
	return response, nil
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (c *testCache) awaitLog(phrase string) {
	require.Eventually(c.t, func() bool { return strings.Contains(c.log.String(), phrase) }, testkit.Patience, time.Millisecond)
}

func (c *testCache) glob(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(c.dir, "_procsafe", pattern))
	require.NoError(c.t, err)
	return paths
}

func (c *testCache) prune(opts PruneOptions) PruneReport {
	report, err := c.Prune(c.t.Context(), opts)
	require.NoError(c.t, err)
	return report
}

// isolated is an environment that names nothing on this machine.
var isolated = []string{"HOME=/nonexistent", "XDG_DATA_DIRS=/nonexistent", "PATH=/usr/bin:/bin"}

const providerSize = 1000

func releaseOf(name string) store.Release {
	return store.Release{Address: "example.com/test/" + name, Version: "1.0.0", Platform: store.Platform}
}

// newRoot makes a workspace that requires the providers.
func newRoot(t *testing.T, names ...string) Workspace {
	ws := Workspace{Dir: t.TempDir(), Env: isolated}
	config := "terraform {\n  required_providers {\n"
	for _, name := range names {
		config += fmt.Sprintf("    %s = { source = %q, version = \"1.0.0\" }\n", name, releaseOf(name).Address)
	}
	write(t, filepath.Join(ws.Dir, "main.tf"), config+"  }\n}\n")
	return ws
}

func executable(ws Workspace, name string) string {
	return filepath.Join(releaseOf(name).In(filepath.Join(ws.Dir, ".terraform", "providers")), "terraform-provider-"+name)
}

// install does to a stage and a workspace what the tool does with no lock
// file. The real tools are tested in the e2e module.
func install(ctx context.Context, ws Workspace, env map[string]string, names ...string) error {
	lock := "# This file is maintained automatically by \"terraform init\".\n"
	for _, name := range names {
		cached, hashes := releaseOf(name).In(env["TF_PLUGIN_CACHE_DIR"]), ""
		if _, err := os.Stat(cached); err != nil {
			if err := os.MkdirAll(cached, 0o777); err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(cached, "terraform-provider-"+name), fmt.Appendf(nil, "%*s", providerSize, name), 0o755); err != nil {
				return err
			}
			hashes = fmt.Sprintf("    \"zh:%x\",\n", sha256.Sum256([]byte(name)))
		}
		digest, err := store.HashDir(ctx, cached)
		if err != nil {
			return err
		}
		if err := os.RemoveAll(filepath.Dir(executable(ws, name))); err != nil {
			return err
		}
		if err := store.Link(cached, filepath.Dir(executable(ws, name))); err != nil {
			return err
		}
		lock += fmt.Sprintf("\nprovider %q {\n  version = \"1.0.0\"\n  hashes = [\n    %q,\n%s  ]\n}\n", releaseOf(name).Address, digest.H1(), hashes)
	}
	return os.WriteFile(filepath.Join(ws.Dir, workspace.LockName), []byte(lock), 0o644)
}

// initRoot inits a new workspace that requires the providers.
func (c *testCache) initRoot(names ...string) (Workspace, Report) {
	ws := newRoot(c.t, names...)
	report, err := c.InitFunc(c.t.Context(), ws, func(ctx context.Context, env map[string]string) error { return install(ctx, ws, env, names...) })
	require.NoError(c.t, err)
	return ws, report
}

// script returns a tool that is a shell script.
func script(t *testing.T, body string) func() *exec.Cmd {
	dir := t.TempDir()
	// The shell reads the file "init", which is not executed and so is never busy.
	write(t, filepath.Join(dir, "init"), body)
	return func() *exec.Cmd {
		cmd := exec.Command("/bin/sh", "init")
		cmd.Dir, cmd.Env = dir, cmdutil.Setenv(isolated, "SECRET", "hunter2")
		return cmd
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}
