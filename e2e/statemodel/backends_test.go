package statemodel

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/e2e/internal/s3test"
)

// A place is where one state is kept.
type place struct{ name, workspace string }

func (p place) String() string { return p.name + "/" + p.workspace }

// A backend is a real server that all stories share, each through a [gateway] of its own.
type backend interface {
	upstream() (address string, transport http.RoundTripper)
	// block is the part of the configuration that all states have in common; settings is the rest, for -backend-config.
	block() string
	settings(endpoint, name string) string
	isSave(*http.Request) bool
	isAboutLock(*http.Request) bool
	// look returns a state and the ID of its lock. Either can be empty.
	look(place) (state []byte, lock string, err error)
}

var backends = map[string]func(*testing.T) backend{
	"http":       func(t *testing.T) backend { return httpServer{httpbackend.ForTest(t)} },
	"s3":         func(t *testing.T) backend { return s3Server{s3test.ForTest(t)} },
	"kubernetes": func(t *testing.T) backend { return kubeServer{kubetest.Shared(t).NewNamespace(t), t, t.TempDir()} },
}

func direct() http.RoundTripper { return &http.Transport{DisableKeepAlives: true} }

type httpServer struct{ *httpbackend.Server }

func (s httpServer) upstream() (string, http.RoundTripper) { return s.URL(""), direct() }
func (httpServer) block() string                           { return `backend "http" { retry_max = 0 }` }
func (httpServer) isSave(r *http.Request) bool             { return r.Method == http.MethodPost }
func (httpServer) isAboutLock(r *http.Request) bool        { return r.Method == "LOCK" }

func (httpServer) settings(endpoint, name string) string {
	return fmt.Sprintf("address = %[1]q\nlock_address = %[1]q\nunlock_address = %[1]q\n", endpoint+"/"+name)
}

func (s httpServer) look(p place) ([]byte, string, error) {
	if p.workspace != "default" {
		return nil, "", nil
	}
	lock, _ := s.Holder(p.name)
	return s.State(p.name), lock.ID, nil
}

type s3Server struct{ *s3test.Server }

func (s s3Server) upstream() (string, http.RoundTripper) { return s.URL, direct() }
func (s3Server) block() string                           { return `backend "s3" {}` }
func (s3Server) isAboutLock(r *http.Request) bool        { return strings.HasSuffix(r.URL.Path, ".tflock") }
func (s s3Server) isSave(r *http.Request) bool {
	return r.Method == http.MethodPut && !s.isAboutLock(r)
}

func (s3Server) settings(endpoint, name string) string { return s3test.Settings(endpoint, name) }

func (s s3Server) look(p place) ([]byte, string, error) {
	key := p.name
	if p.workspace != "default" {
		key = "env%3A/" + p.workspace + "/" + key
	}
	state, _, err := s.Do(http.MethodGet, key, nil)
	if errors.Is(err, fs.ErrNotExist) {
		state, err = nil, nil
	}
	lock, lockErr := s.Holder(key)
	return state, lock, errors.Join(err, lockErr)
}

type kubeServer struct {
	*kubetest.Namespace
	t           *testing.T
	kubeconfigs string
}

func (s kubeServer) upstream() (string, http.RoundTripper) {
	return s.URL, s.Client(kubetest.Admin).Transport
}

func (s kubeServer) block() string {
	return fmt.Sprintf(`backend "kubernetes" { namespace = %q }`, s.Name)
}

func (s kubeServer) settings(endpoint, name string) string {
	path := filepath.Join(s.kubeconfigs, name+url.QueryEscape(endpoint))
	assert.NoError(s.t, os.WriteFile(path, fmt.Appendf(nil, `current-context: c
contexts: [{name: c, context: {cluster: c}}]
clusters: [{name: c, cluster: {server: %q}}]
`, endpoint), 0o600))
	return fmt.Sprintf("config_path = %q\nsecret_suffix = %q\n", path, name)
}

func (kubeServer) isAboutLock(r *http.Request) bool { return strings.Contains(r.URL.Path, "/leases") }

func (kubeServer) isSave(r *http.Request) bool {
	return r.Method != http.MethodGet && strings.Contains(r.URL.Path, "/secrets")
}

func (s kubeServer) look(p place) (state []byte, lock string, err error) {
	name := "tfstate-" + p.workspace + "-" + p.name
	for _, list := range []string{
		"/api/v1/namespaces/" + s.Name + "/secrets?fieldSelector=metadata.name=" + name,
		"/apis/coordination.k8s.io/v1/namespaces/" + s.Name + "/leases?fieldSelector=metadata.name=lock-" + name,
	} {
		var found struct {
			Items []struct {
				Data struct{ TFState []byte }
				Spec struct{ HolderIdentity string }
			}
		}
		reply, err := s.Do(http.MethodGet, list, "")
		if err = errors.Join(err, json.Unmarshal(reply, &found)); err != nil {
			return nil, "", err
		}
		for _, item := range found.Items {
			state, lock = append(state, item.Data.TFState...), item.Spec.HolderIdentity
		}
	}
	if len(state) == 0 {
		return nil, lock, nil
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(state))
	if err == nil {
		state, err = io.ReadAll(unzipped)
	}
	return state, lock, err
}
