package gitserver

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/internal/testkit/faultproxy"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

func TestPlainGitClonesFromEachServerAndFailsAtAFault(t *testing.T) {
	root := t.TempDir()
	bin, lfsConfig := LFS(t)
	c := Config{Git: testkit.GitNew.Path(t), Root: root, Token: "t0ken", HTTP2: true}
	c.Env = []string{
		"PATH=" + filepath.Dir(c.Git) + ":" + bin + ":" + os.Getenv("PATH"), "HOME=" + root, "GIT_CONFIG_NOSYSTEM=1", "GIT_TERMINAL_PROMPT=0",
	}
	write(t, root+"/.gitconfig", lfsConfig+"[user]\nname=Test\nemail=test@example.invalid\n")
	git := func(env []string, args ...string) (string, error) {
		cmd := exec.Command(c.Git, args...)
		cmd.Dir, cmd.Env = root, slices.Concat(c.Env, env)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	require.NoError(t, os.Mkdir(root+"/repo", 0o777))
	write(t, root+"/repo/.gitattributes", "large filter=lfs\n")
	write(t, root+"/repo/large", "content")
	for _, command := range []string{"init", "add .", "commit -m first"} {
		out, err := git(nil, strings.Fields("-C repo "+command)...)
		require.NoError(t, err, out)
	}

	https, ssh, daemon := HTTPS(t, c), SSH(t, c), Daemon(t, c)
	var usedHTTP2 atomic.Bool
	https.Intercept(func(w http.ResponseWriter, req *http.Request, next http.Handler) {
		usedHTTP2.CompareAndSwap(false, req.ProtoMajor == 2 && strings.HasSuffix(req.URL.Path, "/git-upload-pack"))
		next.ServeHTTP(w, req)
	})
	daemon.Env = []string{"GIT_LFS_SKIP_SMUDGE=1"}
	for url, s := range map[string]*Server{https.WithToken(): &https.Server, ssh.URL: &ssh.Server, daemon.URL: daemon} {
		dir := t.TempDir()
		out, err := git(s.Env, "clone", url+"/repo", dir)
		require.NoError(t, err, out)
		content, err := os.ReadFile(dir + "/large")
		require.NoError(t, err)
		require.Equal(t, s != daemon, string(content) == "content", url)

		for _, kind := range []faultproxy.Kind{faultproxy.Cut, faultproxy.Reset} {
			s.Proxy.Inject(faultproxy.Fault{Kind: kind, After: 100})
			_, err = git(s.Env, "ls-remote", url+"/repo")
			require.Error(t, err)
			require.Equal(t, faultproxy.Counts{Connections: 1, Bytes: 100, Struck: 1}, s.Proxy.Counts())
		}
	}
	require.True(t, usedHTTP2.Load())

	out, _ := git(https.Env, "ls-remote", https.URL+"/repo")
	require.Contains(t, out, "could not read Username")
	out, _ = git(ssh.StrangerEnv, "ls-remote", ssh.URL+"/repo")
	require.Contains(t, out, "Permission denied")
}
