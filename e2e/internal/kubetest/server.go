// Package kubetest runs a real etcd and kube-apiserver on loopback. There is no
// kubelet and no controller: a pod is only an object.
package kubetest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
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

	dir       string
	processes []*execx.Process
	log       *execx.Capture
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
		server := &Server{log: execx.NewCapture(8 << 10)}
		if err := server.start(etcd, apiServer); err != nil {
			server.close()
			require.NoError(t, err, server.log.String())
		}
		shared.server = server
	}
	shared.users++
	t.Cleanup(func() {
		shared.Lock()
		defer shared.Unlock()
		if shared.users--; shared.users == 0 {
			shared.server.close()
		}
	})
	return shared.server
}

func (s *Server) start(etcd, apiServer string) (err error) {
	if s.dir, err = os.MkdirTemp("", "kubetest"); err != nil {
		return err
	}
	ports, err := freePorts(3)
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
	return s.awaitReady()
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
		os.WriteFile(filepath.Join(s.dir, "sa.key"), pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}), 0o600),
		os.WriteFile(filepath.Join(s.dir, "tokens.csv"), fmt.Appendf(nil, "%[1]s,%[1]s,1,system:masters\n%[2]s,%[2]s,2\n", Admin, Runner), 0o600),
		os.WriteFile(filepath.Join(s.dir, "kubeconfig"), []byte(kubeconfig), 0o600))
}

// CAFile is the certificate to trust.
func (s *Server) CAFile() string { return filepath.Join(s.dir, "apiserver.crt") }

func (s *Server) run(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, s.log, s.log
	// The watchdog ends it if the test is killed.
	process, err := execx.Start(context.Background(), cmd, execx.Options{Watchdog: true, Grace: time.Second})
	if err == nil {
		s.processes = append(s.processes, process)
	}
	return err
}

// awaitReady polls, since the server announces nothing.
func (s *Server) awaitReady() error {
	deadline := time.After(testkit.Patience)
	for {
		err := s.checkReady()
		if err == nil {
			return nil
		}
		select {
		case <-s.processes[0].Done():
			return errors.New("etcd has ended")
		case <-s.processes[1].Done():
			return errors.New("kube-apiserver has ended")
		case <-deadline:
			return err
		case <-time.After(100 * time.Millisecond):
		}
	}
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

func (s *Server) close() {
	for _, process := range s.processes {
		process.Kill()
		_, _ = process.Wait() // it was killed
	}
	_ = os.RemoveAll(s.dir)
}

func freePorts(n int) (ports []string, err error) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // only then can a port come up twice
		ports = append(ports, fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
