package recipetest

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/internal/testkit"
)

var atlantisProgram = flag.String("atlantis", "", "the `program` for TestRealAtlantis")

// Atlantis listens on every interface, so the test runs in a network namespace that has only loopback.
// There its default port is free.
const atlantisURL = "http://127.0.0.1:4141"

func TestRealAtlantis(t *testing.T) {
	if *atlantisProgram == "" {
		t.Skip(`"make test-atlantis" runs it`)
	}
	t.Run("built-in steps", func(t *testing.T) {
		m := newMachine(t, registry.ForTest(t, provider))
		// Under the name of a version alone, which Atlantis looks up as it does for a project that pins one.
		version := m.installVersioned("usr/local/bin")
		m.buildImage(atlantisPage)
		m.reviewPullRequest(func() atlantis { return startAtlantis(m, "--default-tf-version="+version) })
	})
	t.Run("a downloaded version", func(t *testing.T) {
		m := newMachine(t, registry.ForTest(t, provider))
		version := m.installVersioned("atlantis-data/bin")
		m.buildImage(atlantisPage)
		m.write("home/repos.yaml", m.block(atlantisPage, "workflows:"))
		m.reviewPullRequest(func() atlantis {
			return startAtlantis(m, "--default-tf-version="+version, "--repo-config=repos.yaml")
		})
	})
}

// A server is the real Atlantis, with as much of Gitea's API as one pull request needs.
type server struct {
	*machine
	args       []string
	repository string // as JSON
	comments   chan string
	running    *console.Program
}

func startAtlantis(m *machine, args ...string) *server {
	s := &server{machine: m, comments: make(chan string, 16)}
	api := http.NewServeMux()
	gitea := httptest.NewServer(api)
	m.Cleanup(gitea.Close)
	s.repository = fmt.Sprintf(`{"full_name":"acme/infra","clone_url":"%s/acme/infra.git"}`, gitea.URL)
	const repo = "/api/v1/repos/acme/infra"
	for pattern, reply := range map[string]string{
		"/api/v1/version":         `{"version":"1.22.0"}`,
		repo + "/statuses/":       `{}`,
		repo + "/pulls/1/files":   `[{"filename":"main.tf"}]`,
		repo + "/pulls/1/reviews": `[]`,
		repo + "/pulls/1": fmt.Sprintf(`{"number":1,"state":"open","mergeable":true,"html_url":%q,"user":{"login":"jo"},
			"base":{"ref":"base","repo":%[2]s},"head":{"ref":"main","repo":%[2]s,"sha":%[3]q}}`,
			gitea.URL, s.repository, m.run("home/repo", "git rev-parse HEAD")),
	} {
		api.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, reply) })
	}
	api.HandleFunc("POST "+repo+"/issues/1/comments", func(w http.ResponseWriter, req *http.Request) {
		var comment struct{ Body string }
		assert.NoError(m, json.NewDecoder(req.Body).Decode(&comment))
		s.comments <- comment.Body
		_, _ = io.WriteString(w, "{}")
	})
	cloneURL := strings.Replace(gitea.URL, "://", "://bot:token@", 1) + "/acme/infra.git"
	m.run("home", `git config --global "url.file://$PWD/repo.insteadOf" `+cloneURL)

	m.install(*atlantisProgram, "usr/local/bin/atlantis")
	s.args = append(args, "--gitea-base-url="+gitea.URL, "--gitea-user=bot", "--gitea-token=token", "--repo-allowlist='*'",
		"--atlantis-url="+atlantisURL, "--data-dir="+m.root+"/atlantis-data", "--tf-download=false", "--log-level=error")
	s.boot()
	return s
}

func (s *server) boot() {
	s.running = s.start("home", "exec atlantis server "+strings.Join(s.args, " "))
	s.awaitIdle()
}

func (s *server) crash() {
	s.running.KillTree()
	s.boot()
}

// awaitIdle returns once the server is up and has no command left: it records a plan after it has replied.
func (s *server) awaitIdle() {
	isIdle := func() bool {
		reply, err := http.Get(atlantisURL + "/status")
		if err != nil {
			return false
		}
		defer reply.Body.Close()
		var status struct {
			Operations int `json:"in_progress_operations"`
		}
		return json.NewDecoder(reply.Body).Decode(&status) == nil && status.Operations == 0
	}
	if !assert.Eventually(s, isIdle, 30*time.Second, 50*time.Millisecond) {
		s.running.KillTree()
		require.FailNow(s, "Atlantis is not idle", s.running.Ends())
	}
}

func (s *server) comment(command string, args ...string) func() string {
	text := "atlantis " + command + " -d . -w " + workspace + " --"
	for _, arg := range args {
		text += " " + testkit.ShellQuote(arg)
	}
	event := fmt.Sprintf(`{"action":"created","issue":{"number":1},"comment":{"body":%q,"user":{"login":"jo"}},"repository":%s}`,
		text, s.repository)
	req, err := http.NewRequest(http.MethodPost, atlantisURL+"/events", strings.NewReader(event))
	require.NoError(s, err)
	req.Header.Set("X-Gitea-Event", "issue_comment")
	req.Header.Set("X-Gitea-Event-Type", "pull_request_comment")
	reply, err := http.DefaultClient.Do(req)
	require.NoError(s, err)
	require.NoError(s, reply.Body.Close())
	require.Equal(s, http.StatusOK, reply.StatusCode)
	return func() (posted string) {
		select {
		case posted = <-s.comments:
			s.Logf("%s\n%s", text, posted)
		case <-time.After(testkit.Patience):
			s.running.KillTree()
			require.FailNow(s, "no reply to "+text, s.running.Ends())
		}
		s.awaitIdle()
		return posted
	}
}
