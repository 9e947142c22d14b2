package gitserver

import (
	"bytes"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/procsafe/procsafe/internal/testkit/faultproxy"
)

// An HTTPServer speaks git's smart protocol and Git LFS over TLS.
type HTTPServer struct {
	Server

	mu        sync.Mutex
	token     string
	intercept Interceptor
}

// An Interceptor sees each request first, and may pass it on to next.
type Interceptor func(w http.ResponseWriter, req *http.Request, next http.Handler)

// HTTPS serves https.
func HTTPS(t testing.TB, c Config) *HTTPServer {
	t.Helper()
	s := &HTTPServer{token: c.Token}
	listener := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		s.mu.Lock()
		next, intercept := c.handler(s.token), s.intercept
		s.mu.Unlock()
		if intercept != nil {
			intercept(w, req, next)
			return
		}
		next(w, req)
	}))
	listener.EnableHTTP2, listener.Config.ErrorLog = c.HTTP2, quiet
	listener.StartTLS()
	t.Cleanup(listener.Close)

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw})
	s.Proxy = faultproxy.Start(t, listener.Listener.Addr().String())
	s.URL = "https://" + s.Proxy.Addr
	s.Env = []string{"GIT_SSL_CAINFO=" + write(t, filepath.Join(t.TempDir(), "ca.pem"), string(certificate))}
	return s
}

var quiet = log.New(io.Discard, "", 0)

// WithToken returns URL with the token as its password.
func (s *HTTPServer) WithToken() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Replace(s.URL, "://", "://x-access-token:"+s.token+"@", 1)
}

// SetToken lets the old token expire.
func (s *HTTPServer) SetToken(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.token = token
}

// Intercept sets who sees each request first. Nil means nobody. A panic with
// [http.ErrAbortHandler] resets the stream, under HTTP/2.
func (s *HTTPServer) Intercept(intercept Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

func (c Config) handler(token string) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		if _, password, _ := req.BasicAuth(); token != "" && password != token {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if repo, object, isLFS := strings.Cut(req.URL.Path, "/info/lfs/objects/"); isLFS {
			c.serveLFS(w, req, repo, object)
			return
		}
		body, err := io.ReadAll(req.Body) // CGI needs its length
		if err != nil {
			return
		}
		req.Body, req.ContentLength, req.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend := &cgi.Handler{
			Path: c.Git, Args: []string{"http-backend"}, Dir: c.Root, Stderr: io.Discard, Logger: quiet,
			Env: append(c.env(), "GIT_PROJECT_ROOT="+c.Root, "GIT_HTTP_EXPORT_ALL=1"),
		}
		backend.ServeHTTP(w, req)
	}
}
