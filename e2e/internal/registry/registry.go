// Package registry is a Terraform provider registry and network mirror on
// loopback. It signs its checksums, counts downloads, shares one slow link
// among them, and fails on demand.
package registry

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// Host and Namespace begin every provider's address. The CLI config maps Host
// to the server, so the name is never looked up.
const (
	Host      = "registry.procsafe.test"
	Namespace = "test"
)

// A Registry is a running server. Its methods are safe for concurrent use.
type Registry struct {
	dir        string
	plain, tls *httptest.Server
	closing    chan struct{}
	link       link

	mu        sync.Mutex
	releases  []*release
	downloads map[string]int
	faults    func(Request) Fault
}

// Start serves the packages on free ports until Close.
func Start(packages ...Package) (*Registry, error) {
	dir, err := os.MkdirTemp("", "registry")
	if err != nil {
		return nil, err
	}
	r := &Registry{dir: dir, closing: make(chan struct{}), downloads: map[string]int{}}
	r.plain, r.tls = r.newServer(), r.newServer()
	r.plain.Start()
	r.tls.StartTLS() // the tools accept a mirror over HTTPS only

	cert := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.tls.Certificate().Raw})
	err = errors.Join(
		os.Chmod(dir, 0o755), // tools may run as another user
		os.WriteFile(r.CertFile(), cert, 0o644),
		r.Publish(packages...))
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// ForTest is [Start] for a test, whose end closes the registry.
func ForTest(t testing.TB, packages ...Package) *Registry {
	t.Helper()
	r, err := Start(packages...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func (r *Registry) newServer() *httptest.Server {
	mux := http.NewServeMux()
	r.routeRegistry(mux)
	r.routeMirror(mux)
	server := httptest.NewUnstartedServer(mux)
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // clients get killed on purpose
	return server
}

// Close ends stalled responses, stops the servers and deletes the packages.
func (r *Registry) Close() {
	close(r.closing)
	r.plain.Close()
	r.tls.Close()
	_ = os.RemoveAll(r.dir)
}

// Publish adds releases, as an upstream would.
func (r *Registry) Publish(packages ...Package) error {
	for _, pkg := range packages {
		rel, err := buildRelease(r.dir, pkg)
		if err != nil {
			return fmt.Errorf("publishing %s: %w", pkg, err)
		}
		r.mu.Lock()
		r.releases = append(r.releases, rel)
		r.mu.Unlock()
	}
	return nil
}

// URL is the address of the plain server, and TLSURL of the one that presents
// the certificate in CertFile. Both serve everything.
func (r *Registry) URL() string { return r.plain.URL }

// TLSURL is described at [Registry.URL].
func (r *Registry) TLSURL() string { return r.tls.URL }

// CertFile is the value for SSL_CERT_FILE that makes a tool trust the mirror.
func (r *Registry) CertFile() string { return filepath.Join(r.dir, "cert.pem") }

// CLIConfig is the CLI configuration that sends a tool to this registry.
func (r *Registry) CLIConfig() string {
	return fmt.Sprintf("host %q {\n  services = { \"providers.v1\" = %q }\n}\n", Host, r.URL()+"/v1/providers/")
}

// MirrorConfig is the CLI configuration that makes a tool install from the
// network mirror alone.
func (r *Registry) MirrorConfig() string {
	return fmt.Sprintf("provider_installation {\n  network_mirror {\n    url = %q\n  }\n}\n", r.TLSURL()+"/mirror/")
}

// Downloads counts the transfers of the packages that have begun, or of all
// packages if none is given.
func (r *Registry) Downloads(packages ...Package) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	total := 0
	for _, pkg := range packages {
		total += r.downloads[pkg.String()]
	}
	if len(packages) == 0 {
		for _, count := range r.downloads {
			total += count
		}
	}
	return total
}

// ResetDownloads sets every count to zero.
func (r *Registry) ResetDownloads() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.downloads)
}

// Archive describes the zip of a published package for [Native] or [Foreign].
// It is the zero Archive if there is none.
func (r *Registry) Archive(pkg Package, platform string) Archive {
	for _, rel := range r.find(pkg.Name, pkg.Version) {
		return rel.archives[platform]
	}
	return Archive{}
}

// find returns the releases of a provider; an empty version matches all.
func (r *Registry) find(name, version string) []*release {
	r.mu.Lock()
	defer r.mu.Unlock()
	var found []*release
	for _, rel := range r.releases {
		if rel.Name == name && (version == "" || rel.Version == version) {
			found = append(found, rel)
		}
	}
	return found
}
