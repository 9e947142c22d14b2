package twins

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
)

// The sources that a step can name are the repositories and the registry.
var (
	repositories  = []string{"app", "net"}
	firstVersions = []string{"1.0.0", "1.1.0"}
)

const (
	registryName = "registry"
	revisions    = 5
	payloadFile  = "payload.txt"
)

// git makes and serves the repositories. CGI needs its absolute path.
var git = sync.OnceValue(func() gitrig.Git {
	return gitrig.Git{Path: must(exec.LookPath("git")), Env: gitrig.Isolate(nil, os.DevNull)}
})

// An upstream is what both worlds of a story install from.
type upstream struct {
	registry *registry.Registry
	git      *httptest.Server
	dir      string
	commits  map[string][]string // of each repository, by revision

	mu   sync.Mutex
	down map[string]bool
	trap *trap
}

// A trap catches the transfers from one source during one command.
type trap struct {
	source string
	holds  bool // they stand still; otherwise the first is dropped
	sprung chan struct{}
}

func (t *trap) hasSprung() bool {
	select {
	case <-t.sprung:
		return true
	default:
		return false
	}
}

func startUpstream(dir string) *upstream {
	u := &upstream{dir: dir, commits: map[string][]string{}, down: map[string]bool{}}
	var releases []registry.Package
	for _, version := range firstVersions {
		releases = append(releases, release("a", version), release("b", version))
	}
	u.registry = must(registry.Start(releases...))
	u.registry.SetFaults(func(req registry.Request) registry.Fault { return u.fault(registryName, req.Step == registry.Download) })
	u.git = httptest.NewUnstartedServer(http.HandlerFunc(u.serveGit))
	u.git.Config.ErrorLog = log.New(io.Discard, "", 0) // clients get killed on purpose
	u.git.StartTLS()
	return u
}

func (u *upstream) close() {
	u.git.CloseClientConnections()
	u.git.Close()
	u.registry.Close()
}

func release(name, version string) registry.Package {
	return registry.Package{Name: name, Version: version, Stub: true}
}

func (u *upstream) locked(change func()) {
	u.mu.Lock()
	defer u.mu.Unlock()
	change()
}

func (u *upstream) fault(source string, isTransfer bool) registry.Fault {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.down[source] {
		return registry.Fault{Status: http.StatusServiceUnavailable}
	}
	if u.trap == nil || u.trap.source != source || !isTransfer {
		return registry.Fault{}
	}
	first := !u.trap.hasSprung()
	if first {
		close(u.trap.sprung)
	}
	if u.trap.holds {
		return registry.Fault{Stall: make(chan struct{})}
	}
	return registry.Fault{Drop: first}
}

func (u *upstream) serveGit(w http.ResponseWriter, req *http.Request) {
	name, _, _ := strings.Cut(req.URL.Path[1:], ".git/")
	switch fault := u.fault(name, req.Method == http.MethodGet); {
	case fault.Stall != nil:
		<-req.Context().Done()
	case fault.Drop:
		panic(http.ErrAbortHandler)
	case fault.Status != 0:
		w.WriteHeader(fault.Status)
	default:
		git().Handler(u.dir).ServeHTTP(w, req)
	}
}

// source returns the address of a module, in one of the ways to write it.
func (u *upstream) source(name, way string) string {
	return "git::" + u.git.URL + "/" + name + ".git" + map[string]string{
		"main": "?ref=main", "v1": "?ref=v1", "shallow": "?ref=v1&depth=1", "subdir": "//sub?ref=main",
		"commit": "?ref=" + u.history(name)[0], "head": "",
	}[way]
}

// move points the branch main or the tag v1 at a revision.
func (u *upstream) move(name, ref string, revision int) {
	path := map[string]string{"main": "refs/heads/main", "v1": "refs/tags/v1"}[ref]
	write(filepath.Join(u.dir, name+".git", path), u.history(name)[revision%revisions]+"\n")
}

// history returns a repository's commits. It makes the repository at its first use, with one process.
func (u *upstream) history(name string) []string {
	if u.commits[name] != nil {
		return u.commits[name]
	}
	dir := filepath.Join(u.dir, name+".git")
	write(dir+"/HEAD", "ref: refs/heads/main\n")
	write(dir+"/refs/.keep", "")
	check(os.MkdirAll(dir+"/objects/pack", 0o755))
	var stream strings.Builder
	for revision := range revisions {
		stream.WriteString("commit refs/heads/main\nmark :1\ncommitter Twins <twins@procsafe.test> 0 +0000\ndata 0\n")
		for path, text := range map[string]string{"main.tf": u.moduleText(name, revision), payloadFile: fmt.Sprintln(revision)} {
			for _, folder := range []string{"", "sub/"} {
				fmt.Fprintf(&stream, "M 644 inline %s\ndata %d\n%s\n", folder+path, len(text), text)
			}
		}
		stream.WriteString("\nget-mark :1\n")
	}
	cmd := git().Command(dir, "--git-dir=.", "-c", "fastimport.unpackLimit=0", "fast-import", "--quiet")
	cmd.Stdin = strings.NewReader(stream.String())
	u.commits[name] = strings.Fields(string(must(cmd.Output())))
	u.move(name, "main", 0)
	u.move(name, "v1", 0)
	return u.commits[name]
}

// moduleText gives each revision a resource of its own, so that a module that moves changes the plan.
func (u *upstream) moduleText(name string, revision int) string {
	text := fmt.Sprintf("resource \"terraform_data\" \"r%d\" {\n  input = file(\"${path.module}/%s\")\n}\n", revision, payloadFile)
	switch {
	case revision == 2 && name == "app":
		text += moduleBlock("inner", u.source("net", "main"))
	case revision == 3:
		text += tfrig.Requires(release("b", "1.0.0"))
	case revision == 4:
		text += tfrig.Requires(release("b", ">= 1.0.0"))
	}
	return text
}

func moduleBlock(name, source string) string {
	return fmt.Sprintf("module %q {\n  source = %s\n}\n", name, tfrig.Quote(source))
}
