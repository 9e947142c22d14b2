package nfstest

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/e2e/internal/vm"
	"github.com/procsafe/procsafe/internal/testkit"
)

var guest = flag.String("guest", "", "the `directory` that scripts/guest/unpack.sh has filled")

func TestMain(m *testing.M) {
	// These two last as long as their machine, which is longer than a helper may.
	switch os.Args[min(1, len(os.Args)-1)] {
	case "serve":
		panic(vm.Serve(os.Args[2:]...))
	case "work":
		work(os.Args[2], os.Args[3], os.Args[4], os.Args[5:])
	}
	testkit.Main(m, helpers)
}

var provider = registry.Package{Name: "alpha", Version: "1.0.0", Stub: true}

// A cluster is the server and its clients, whose clocks are nine minutes apart.
// Each client has the volume at /v3, /v4.2, /settled, /nolock and /local_lock.
type cluster struct {
	server, a, b host
	registry     *registry.Registry
	backend      *httpbackend.Server
}

type host struct{ *vm.Machine }

func newCluster(t *testing.T) *cluster {
	if *guest == "" {
		t.Skip("run by make test-nfs")
	}
	dir := t.TempDir()
	c := &cluster{registry: registry.ForTest(t, provider), backend: httpbackend.ForTest(t)}
	initramfs := c.pack(t, dir)
	machine := func(name string, ahead time.Duration) host {
		m := &vm.Machine{Name: name, Kernel: filepath.Join(*guest, "kernel"), Initramfs: initramfs, Disk: filepath.Join(dir, name), ClockAhead: ahead}
		gobuild.Run(t, dir, nil, "/usr/sbin/mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0", m.Disk, "2G")
		t.Cleanup(m.PowerOff)
		return host{m}
	}
	c.server, c.a, c.b = machine("server", 5*time.Minute), machine("a", 9*time.Minute), machine("b", 0)
	c.a.Uplink, c.b.Uplink = filepath.Join(dir, "a.sock"), filepath.Join(dir, "b.sock")
	c.server.Sockets = []string{c.a.Uplink, c.b.Uplink}
	require.NoError(t, c.server.Boot())
	var booting sync.WaitGroup
	var errA, errB error
	booting.Go(func() { errA = c.a.Boot() })
	booting.Go(func() { errB = c.b.Boot() })
	booting.Wait()
	require.NoError(t, errors.Join(errA, errB))
	return c
}

func (c *cluster) pack(t *testing.T, dir string) (initramfs string) {
	overlay := filepath.Join(dir, "overlay")
	write := func(path string, content []byte) {
		require.NoError(t, os.MkdirAll(filepath.Dir(overlay+path), 0o755))
		require.NoError(t, os.WriteFile(overlay+path, content, 0o755))
	}
	port := func(address string) string { return must(url.Parse(address)).Port() + " " }
	stub := gobuild.ForTest(t, "e2e/provider")
	for to, from := range map[string]string{
		"/main":                    "testdata/main",
		"/usr/local/bin/tests":     must(os.Executable()),
		"/usr/local/bin/terraform": testkit.Terraform.Path(t),
		"/usr/local/bin/procsafe":  gobuild.Procsafe(t),
		stub:                       stub,
	} {
		write(to, must(os.ReadFile(from)))
	}
	write("/cli.tfrc", []byte(tfrig.CLIConfig(c.registry)))
	write("/offline.env", []byte(strings.Join(tfrig.Offline("/cli.tfrc"), " ")))
	write("/ports", []byte(port(c.registry.URL())+port(c.backend.URL("any"))))
	initramfs = filepath.Join(dir, "initramfs")
	out, err := exec.Command(filepath.Join(testkit.RepoRoot(), "scripts/guest/pack.sh"), *guest, overlay, initramfs).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return initramfs
}

// on runs a subtest, in a new directory, on each of the mounts.
func (c *cluster) on(t *testing.T, name string, mounts []string, test func(t *testing.T, dir string)) {
	for _, mount := range mounts {
		t.Run(name+mount, func(t *testing.T) {
			dir := mount + "/" + rand.Text()[:8]
			c.a.sh(t, "mkdir "+dir)
			c.b.sh(t, "ls "+mount)
			test(t, dir)
		})
	}
}

// start runs a shell script until it ends, or the test does.
func (h host) start(t *testing.T, format string, args ...any) process {
	t.Helper()
	if len(args) > 0 {
		format = fmt.Sprintf(format, args...)
	}
	p, err := h.Start("sh", "-ec", format)
	require.NoError(t, err)
	t.Cleanup(func() { p.Kill(); _, _ = p.Wait() })
	return process{p, t}
}

// sh returns the output of a script that must succeed.
func (h host) sh(t *testing.T, script ...string) string {
	t.Helper()
	return h.start(t, "%s", strings.Join(script, "\n")).succeeds()
}

// play starts one of the helpers.
func (h host) play(t *testing.T, helper string, args ...string) process {
	t.Helper()
	return h.start(t, "exec tests %s", strings.Join(testkit.Helper(helper, args...).Args[1:], " "))
}

// cutOff takes the host from the server, but not from the registry or the backend.
func (h host) cutOff(t *testing.T) (reconnect func()) {
	h.sh(t, "ip link set eth1 down")
	reconnect = sync.OnceFunc(func() { h.sh(t, "ip link set eth1 up") })
	t.Cleanup(reconnect)
	return reconnect
}

type process struct {
	*vm.Process
	t *testing.T
}

func (p process) says(text string) string {
	p.t.Helper()
	line, err := p.Await(text)
	require.NoError(p.t, err)
	return line
}

func (p process) succeeds() string {
	p.t.Helper()
	output, err := p.Wait()
	require.NoError(p.t, err)
	return output
}

func (p process) fails() string {
	p.t.Helper()
	output, err := p.Wait()
	require.Error(p.t, err, output)
	return output
}

func (p process) kill() {
	p.t.Helper()
	p.Kill()
	p.fails()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
