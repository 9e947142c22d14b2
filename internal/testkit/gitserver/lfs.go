package gitserver

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procsafe/procsafe/internal/testkit"
)

// LFS returns what a git needs to use a real git-lfs: a directory for its PATH,
// and text for its global config. The servers send the objects that were
// committed in a repository by such a git.
func LFS(t testing.TB) (bin, config string) {
	t.Helper()
	return filepath.Dir(testkit.GitLFS.Path(t)), `[filter "lfs"]
	clean = git-lfs clean -- %f
	smudge = git-lfs smudge -- %f
	process = git-lfs filter-process
	required = true
[lfs "ssh"]
	automultiplex = false
`
}

// The messages of the batch API, which asks and answers in one shape.
type (
	batch struct {
		Objects []lfsObject `json:"objects"`
	}
	lfsObject struct {
		OID     string               `json:"oid"`
		Size    int64                `json:"size"`
		Actions map[string]lfsAction `json:"actions,omitempty"`
		Error   *lfsError            `json:"error,omitempty"`
	}
	lfsAction struct {
		Href   string            `json:"href"`
		Header map[string]string `json:"header,omitempty"`
	}
	lfsError struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
)

func (c Config) serveLFS(w http.ResponseWriter, req *http.Request, repo, object string) {
	if object != "batch" {
		http.ServeFile(w, req, c.lfsPath(repo, object))
		return
	}
	var message batch
	if err := json.NewDecoder(req.Body).Decode(&message); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	for i, wanted := range message.Objects {
		if c.lfsPath(repo, wanted.OID) == "" {
			message.Objects[i].Error = &lfsError{http.StatusNotFound, "Object does not exist on the server"}
			continue
		}
		download := lfsAction{Href: "https://" + req.Host + repo + "/info/lfs/objects/" + wanted.OID}
		if credentials := req.Header.Get("Authorization"); credentials != "" {
			download.Header = map[string]string{"Authorization": credentials}
		}
		message.Objects[i].Actions = map[string]lfsAction{"download": download}
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	_ = json.NewEncoder(w).Encode(message) // the client reports a broken connection
}

// lfsPath returns the file that holds an object, or "". git-lfs adds .git to
// the name of every repository.
func (c Config) lfsPath(repo, oid string) string {
	for _, suffix := range []string{"/.git", ".git", ""} {
		store := filepath.Join(c.Root, strings.TrimSuffix(repo, ".git")+suffix, "lfs", "objects")
		if len(oid) > 4 {
			path := filepath.Join(store, oid[:2], oid[2:4], oid)
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return ""
}
