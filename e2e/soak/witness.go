package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/internal/testkit"
)

// The witnesses see a live lock being removed, by evidence that the library
// does not use.

// gitLockWitness is a script for a smudge filter, whose parent is the git that
// holds index.lock. It reports a lock that changed during the pause while that
// git lived on. The second's wait lets a git that is cleaning up exit.
func gitLockWitness(pause, report string) string {
	const identity = `$(stat -c %i.%z .git/index.lock 2>/dev/null)`
	return fmt.Sprintf(`before=%[1]s; %[2]s; if [ "$before" != "%[1]s" ]; then sleep 1; `+
		`grep -qs git /proc/$PPID/cmdline && echo $PPID >>%[3]s; fi`, identity, pause, testkit.ShellQuote(report))
}

// identityVariable is not the user's name, by which a backend can choose the state.
const identityVariable = "TF_HTTP_PASSWORD"

// runIdentity makes a run name itself to the backend.
func runIdentity() []string {
	return []string{identityVariable + "=" + rand.Text(), "TF_HTTP_USERNAME=runner"}
}

// A stateWitness stands before the backend. It learns which run takes each
// lock, and at every forced unlock looks for that run's processes.
type stateWitness struct {
	*httptest.Server
	backend *httpbackend.Server
	proxy   *httputil.ReverseProxy

	mu      sync.Mutex
	holders map[string]string // run identity by lock ID
	stolen  int
}

func watchStateLocks(backend *httpbackend.Server) (*stateWitness, error) {
	target, err := url.Parse(backend.URL("any"))
	if err != nil {
		return nil, err
	}
	target.Path = ""
	w := &stateWitness{backend: backend, proxy: httputil.NewSingleHostReverseProxy(target), holders: map[string]string{}}
	w.proxy.ErrorLog = log.New(io.Discard, "", 0) // clients get killed on purpose
	w.Server = httptest.NewServer(w)
	return w, nil
}

func (w *stateWitness) hcl(state string) string {
	direct, _ := url.Parse(w.backend.URL(state)) // parsed once already
	return strings.ReplaceAll(w.backend.HCL(state), "http://"+direct.Host, w.URL)
}

func (w *stateWitness) ServeHTTP(rw http.ResponseWriter, req *http.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	state := filepath.Base(req.URL.Path)
	before, held := w.backend.Holder(state)
	// A holder sends its Lock Info; force-unlock sends an empty, chunked body.
	if req.Method == "UNLOCK" && req.ContentLength <= 0 && held && isRunning(w.holders[before.ID]) {
		w.stolen++
	}
	w.proxy.ServeHTTP(rw, req)
	if after, held := w.backend.Holder(state); held && after.ID != before.ID {
		_, w.holders[after.ID], _ = req.BasicAuth()
	}
}

func (w *stateWitness) stolenLocks() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stolen
}

// isRunning reports whether a run's terraform, or one of its providers, lives.
func isRunning(identity string) bool {
	return slices.ContainsFunc(marked(identityVariable+"="+identity), func(pid int) bool {
		return runs(pid, "terraform") && !slices.Contains(procList(pid, "cmdline"), "force-unlock")
	})
}

// marked lists the live processes that have the entry in their environment.
func marked(entry string) []int {
	var pids []int
	entries, _ := os.ReadDir("/proc") // the soak runs on Linux alone
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil && slices.Contains(procList(pid, "environ"), entry) {
			pids = append(pids, pid)
		}
	}
	return pids
}

func runs(pid int, namePrefix string) bool {
	return strings.HasPrefix(filepath.Base(procList(pid, "cmdline")[0]), namePrefix)
}

func procList(pid int, file string) []string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file)) // empty once the process has ended
	return strings.Split(string(text), "\x00")
}
