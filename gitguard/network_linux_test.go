package gitguard

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/procsafe/procsafe/internal/testkit"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/execx"
)

// A server is git http-backend on loopback, behind a fault.
type server struct {
	url string

	mu       sync.Mutex
	fault    func(w http.ResponseWriter, req *http.Request, backend http.Handler)
	attempts int
}

func (r *rig) serve() *server {
	s := &server{}
	backend := &cgi.Handler{
		Path: r.git, Args: []string{"http-backend"}, Dir: r.root, Stderr: io.Discard,
		Env: append([]string{"GIT_PROJECT_ROOT=" + r.root, "GIT_HTTP_EXPORT_ALL=1"}, r.env...),
	}
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		s.mu.Lock()
		if req.Method == http.MethodGet {
			s.attempts++
		}
		fault := s.fault
		s.mu.Unlock()
		if fault == nil {
			backend.ServeHTTP(w, req)
			return
		}
		fault(w, req, backend)
	}))
	r.t.Cleanup(listener.Close)
	s.url = listener.URL + "/origin"
	return s
}

// failing sets a fault for the next attempts, and starts counting anew.
func (s *server) failing(attempts int, fault func(http.ResponseWriter, *http.Request, http.Handler)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts = 0
	s.fault = func(w http.ResponseWriter, req *http.Request, backend http.Handler) {
		if s.count() > attempts {
			backend.ServeHTTP(w, req)
			return
		}
		fault(w, req, backend)
	}
}

func (s *server) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.attempts
}

func answer(status int) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(status)
	}
}

func hangUp(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// halfway sends half of each response above a size, and then calls then.
func halfway(size int, then func(*http.Request)) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, req *http.Request, backend http.Handler) {
		whole := httptest.NewRecorder()
		backend.ServeHTTP(whole, req)
		w.Header().Set("Content-Type", whole.Header().Get("Content-Type"))
		body := whole.Body.Bytes()
		if len(body) < size {
			_, _ = w.Write(body)
			return
		}
		_, _ = w.Write(body[:len(body)/2])
		w.(http.Flusher).Flush()
		then(req)
		panic(http.ErrAbortHandler)
	}
}

func (r *rig) commitBallast() string { return r.commit(r.origin, "ballast", r.ballast()) }

func (r *rig) ballast() string {
	var ballast strings.Builder
	for range 15000 {
		ballast.WriteString(rand.Text())
	}
	return ballast.String()
}

const packSize = 100 << 10 // only a pack with ballast is larger

func TestTransientFailuresAreRetried(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.configure("[fetch]\nunpackLimit=1\n")
		r.commit(r.origin)
		s := r.serve()
		drop := func(*http.Request) {}
		for name, fault := range map[string]func(http.ResponseWriter, *http.Request, http.Handler){
			"503": answer(503), "429": answer(429), "no reply": hangUp,
			"dropped in the refs": halfway(0, drop), "dropped in the pack": halfway(packSize, drop),
			"503 for the pack": func(w http.ResponseWriter, req *http.Request, backend http.Handler) {
				if req.Method == http.MethodPost {
					w.WriteHeader(503)
					return
				}
				backend.ServeHTTP(w, req)
			},
		} {
			t.Log(name)
			commit := r.commitBallast()
			s.failing(2, fault)
			require.Equal(t, commit, r.sync(Source{URL: s.url, Rev: "main"}))
			require.Contains(t, []int{4, 5, 6}, s.count(), "each attempt looks, and then fetches")
		}
		require.Contains(t, r.logs.String(), "removed a dead temporary file")
		packs, _ := filepath.Glob(r.dir + "/.git/objects/pack/tmp_*")
		require.Empty(t, packs)
		require.NotContains(t, r.logs.String(), "repair")

		s.failing(9, answer(503))
		_, err := r.open(Options{Retry: execx.Retry{Attempts: 4}}).Git(t.Context(), "fetch")
		require.EqualError(t, err, "git fetch: the remote is busy or failing (HTTP 429 or 5xx) (exit status 128)")
		require.Equal(t, 4, s.count())

		s.failing(9, answer(503))
		_, err = r.open(Options{}).Git(t.Context(), "push", "origin", "HEAD:refs/heads/x")
		require.Error(t, err)
		require.Equal(t, 1, s.count())

		s.failing(9, answer(404))
		_, err = r.open(Options{Retry: execx.Retry{If: func(error) bool { return true }}}).Git(t.Context(), "fetch")
		require.Error(t, err)
		require.Equal(t, 3, s.count(), "the caller's rule")
	})
}

func TestAStalledFetchTimesOutAndIsRetried(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin)
		s := r.serve()
		r.sync(Source{URL: s.url})
		commit := r.commitBallast()
		s.failing(1, halfway(packSize, func(req *http.Request) { <-req.Context().Done() }))
		// Enough attempts for a machine so slow that healthy ones time out too.
		repo := r.open(Options{Exec: execx.Options{Timeout: 2 * time.Second}, Retry: execx.Retry{Attempts: 30}})
		_, err := repo.Git(t.Context(), "fetch")
		require.NoError(t, err)
		require.Equal(t, commit, r.run(r.dir, "rev-parse", "origin/main"))
		require.Regexp(t, `msg=retrying .*attempt=2`, r.logs.String())

		r.commitBallast()
		ctx, cancel := context.WithCancel(t.Context())
		s.failing(9, halfway(packSize, func(req *http.Request) { cancel(); <-req.Context().Done() }))
		_, err = r.open(Options{}).Sync(ctx, Source{URL: s.url})
		require.ErrorIs(t, err, context.Canceled)
		require.Equal(t, 2, s.count(), "one look, and one fetch")
	})
}

func TestRefusalsAreFinalAndShowNoCredentials(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		commit := r.commit(r.origin, "a", "1")
		s := r.serve()
		url := strings.Replace(s.url, "://", "://user:s3cr%2Bet@", 1)
		s.failing(99, func(w http.ResponseWriter, req *http.Request, backend http.Handler) {
			if _, password, _ := req.BasicAuth(); password != "s3cr+et" {
				answer(401)(w, req, backend)
				return
			}
			backend.ServeHTTP(w, req)
		})
		r.syncTo(Source{URL: url}, commit)
		r.configure("[credential]\nhelper=\"!echo username=user; echo password=s3cr+et; :\"\n")
		r.syncTo(Source{URL: s.url}, commit)
		r.configure("[credential]\nhelper=\n")

		for _, c := range []struct {
			url    string
			status int
			want   string
		}{
			{s.url, 401, "refused the credentials"}, {url, 401, "refused the credentials"},
			{url, 403, "refused the credentials"}, {url, 404, "no repository at the URL"},
		} {
			s.failing(99, func(w http.ResponseWriter, req *http.Request, backend http.Handler) {
				w.Header().Set("Content-Type", "text/plain")
				answer(c.status)(w, req, backend)
				_, _ = io.WriteString(w, "s3cr+et is wrong\nfatal: bad object HEAD\nearly EOF\n")
			})
			_, err := r.open(Options{}).Sync(t.Context(), forced(Source{URL: c.url}))
			require.ErrorContains(t, err, c.want)
			require.NotContains(t, err.Error(), "s3cr")
			if c.url == url {
				require.NotContains(t, stderrOf(err), "s3cr")
			}
		}
		require.NotRegexp(t, "s3cr|retrying|repair", r.logs.String())
		require.NoError(t, r.check(r.dir, commit))

		v, _ := r.hold(r.runner(job{Commands: words("-c x.y=" + url + " commit --allow-empty -aem text")}), r.gateEditor)
		v.killAll()
		found, _ := exec.Command("grep", "-rl", "s3cr", r.dir).Output()
		require.Equal(t, r.dir+"/.git/procsafe.credentials\n", string(found))
		info, err := os.Stat(r.dir + "/.git/procsafe.credentials")
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), info.Mode())
	})
}
