// Package kubetest runs a real etcd and kube-apiserver on loopback. There is no
// kubelet and no controller: a pod is only an object.
package kubetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/daemon"
	"github.com/procsafe/procsafe/internal/testkit"
)

// The users that the server knows. Each name is also its token.
const (
	Admin  = "admin"  // may do anything
	Runner = "runner" // may do what a test grants it
)

// A Server is one API server.
type Server struct {
	URL string

	daemons   *daemon.Group
	transport *http.Transport
}

var shared struct {
	sync.Mutex
	server *Server
	users  int
}

// Shared returns the server that overlapping tests share, and stops it when the
// last has ended. Call it before t.Parallel, so that they all overlap.
func Shared(t testing.TB) *Server {
	t.Helper()
	etcd, apiServer := testkit.Etcd.Path(t), testkit.KubeAPIServer.Path(t)
	shared.Lock()
	defer shared.Unlock()
	if shared.users == 0 {
		daemons, err := daemon.NewGroup("kubetest")
		require.NoError(t, err)
		server := &Server{daemons: daemons}
		if err := server.start(etcd, apiServer); err != nil {
			daemons.Close()
			t.Fatal(err)
		}
		shared.server = server
	}
	shared.users++
	t.Cleanup(func() {
		shared.Lock()
		defer shared.Unlock()
		if shared.users--; shared.users == 0 {
			shared.server.daemons.Close()
		}
	})
	return shared.server
}

func (s *Server) start(etcd, apiServer string) error {
	ports, err := daemon.FreePorts(3)
	if err != nil {
		return err
	}
	client, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	s.URL = "https://127.0.0.1:" + ports[2]
	if err := s.writeFiles(); err != nil {
		return err
	}
	err = s.run(etcd, "--data-dir=etcd", "--unsafe-no-fsync", "--listen-client-urls="+client, "--advertise-client-urls="+client,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	if err != nil {
		return err
	}
	err = s.run(apiServer, "--etcd-servers="+client, "--cert-dir=.", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--secure-port="+ports[2], "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
		"--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--disable-admission-plugins=ServiceAccount",
		"--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key", "--service-account-issuer="+s.URL)
	if err != nil {
		return err
	}
	return s.daemons.Await(s.checkReady)
}

func (s *Server) writeFiles() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	kubeconfig := fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":"c",
"clusters":[{"name":"c","cluster":{"server":%q,"certificate-authority":%q}}],
"users":[{"name":"c","user":{"token":%q}}],"contexts":[{"name":"c","context":{"cluster":"c","user":"c"}}]}`, s.URL, s.CAFile(), Admin)
	return errors.Join(
		os.WriteFile(s.path("sa.key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600),
		os.WriteFile(s.path("tokens.csv"), fmt.Appendf(nil, "%[1]s,%[1]s,1,system:masters\n%[2]s,%[2]s,2\n", Admin, Runner), 0o600),
		os.WriteFile(s.path("kubeconfig"), []byte(kubeconfig), 0o600))
}

func (s *Server) path(name string) string { return filepath.Join(s.daemons.Dir, name) }

// CAFile is the certificate to trust.
func (s *Server) CAFile() string { return s.path("apiserver.crt") }

func (s *Server) run(program string, args ...string) error {
	return s.daemons.Start(exec.Command(program, args...))
}

func (s *Server) checkReady() error {
	certificate, err := os.ReadFile(s.CAFile())
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	s.transport = &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	if _, err := s.Do(http.MethodGet, "/readyz", ""); err != nil {
		return err
	}
	_, err = s.Do(http.MethodGet, "/api/v1/namespaces/default", "")
	return err
}
