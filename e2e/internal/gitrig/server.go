package gitrig

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A Server serves a directory of repositories over http on loopback, through one
// link of limited speed.
type Server struct {
	// URL + "/NAME" is the repository NAME.
	URL string

	http *httptest.Server
	sent atomic.Int64

	bytesPerSecond float64
	mu             sync.Mutex
	freeAt         time.Time
}

// Serve starts a server, whose gits get env.
func Serve(git, root string, env []string, bytesPerSecond float64) *Server {
	s := &Server{bytesPerSecond: bytesPerSecond}
	backend := Git{git, env}.Handler(root)
	s.http = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) { backend.ServeHTTP(link{w, s}, req) }))
	s.URL = s.http.URL
	return s
}

// Handler serves the repositories below root with git http-backend. g.Path must be absolute.
func (g Git) Handler(root string) http.Handler {
	return &cgi.Handler{
		Path: g.Path, Args: []string{"http-backend"}, Stderr: io.Discard, // clients get killed on purpose
		Env: append(slices.Clip(g.Env), "GIT_PROJECT_ROOT="+root, "GIT_HTTP_EXPORT_ALL=1"),
	}
}

// Sent returns the bytes that have crossed the link.
func (s *Server) Sent() int64 { return s.sent.Load() }

// Close stops the server.
func (s *Server) Close() { s.http.Close() }

type link struct {
	http.ResponseWriter
	server *Server
}

func (l link) Write(p []byte) (int, error) {
	s := l.server
	s.sent.Add(int64(len(p)))
	s.mu.Lock()
	// A short burst makes up for sleeps that last longer than asked.
	if earliest := time.Now().Add(-5 * time.Millisecond); s.freeAt.Before(earliest) {
		s.freeAt = earliest
	}
	s.freeAt = s.freeAt.Add(time.Duration(float64(len(p)) / s.bytesPerSecond * float64(time.Second)))
	wait := time.Until(s.freeAt)
	s.mu.Unlock()
	time.Sleep(wait)
	return l.ResponseWriter.Write(p)
}

// History returns a git fast-import stream for the branch main: commits that each
// replace 100 kB of noise, and a last one that has only the files.
func History(megabytes int, files map[string]string) io.Reader {
	var stream bytes.Buffer
	noise := make([]byte, 100_000)
	for range 10 * megabytes {
		_, _ = rand.Read(noise) // it never fails
		fmt.Fprintf(&stream, "%sM 644 inline noise\ndata %d\n%s\n", CommitHeader, len(noise), noise)
	}
	stream.WriteString(CommitHeader + "deleteall\n")
	for path, text := range files {
		fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", path, len(text), text)
	}
	return &stream
}
