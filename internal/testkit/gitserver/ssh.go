//go:build unix

package gitserver

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/internal/testkit/faultproxy"
)

// An SSHServer is a real sshd that admits this user with one key.
type SSHServer struct {
	Server

	// StrangerEnv is Env with a key that the server does not know.
	StrangerEnv []string

	// LFS is where git-lfs-authenticate sends git-lfs.
	LFS *HTTPServer
}

// SSH serves ssh.
func SSH(t testing.TB, c Config) *SSHServer {
	t.Helper()
	sshd := findSSHD(t)
	self, err := user.Current()
	must(t, err)
	dir := t.TempDir()
	hostKey, userKey, strangerKey := newKey(t, dir, "host"), newKey(t, dir, "user"), newKey(t, dir, "stranger")
	c.Token = ""
	s := &SSHServer{LFS: HTTPS(t, c)}

	config := write(t, filepath.Join(dir, "sshd_config"), fmt.Sprintf(`HostKey %q
AuthorizedKeysFile "%s.pub"
SetEnv "HOME=%s"
ForceCommand sh %s
AuthenticationMethods publickey
AcceptEnv GIT_PROTOCOL
StrictModes no
PermitUserRC no
UsePAM no
LogLevel QUIET
`, hostKey, userKey, dir, testkit.ShellQuote(write(t, filepath.Join(dir, "shell"), c.gitShell(s.LFS.URL)))))
	s.Proxy = faultproxy.Start(t, inetd(t, c.Env, sshd, "-i", "-e", "-f", config))
	s.URL = "ssh://" + self.Username + "@" + s.Proxy.Addr

	hostPublic, err := os.ReadFile(hostKey + ".pub")
	must(t, err)
	knownHosts := write(t, filepath.Join(dir, "known_hosts"), "* "+string(hostPublic))
	clientEnv := func(key string) []string {
		client := write(t, key+".config", fmt.Sprintf(`IdentityFile %q
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile %q
StrictHostKeyChecking yes
KexAlgorithms curve25519-sha256
`, key, knownHosts))
		return append([]string{"GIT_SSH_COMMAND=ssh -F " + testkit.ShellQuote(client)}, s.LFS.Env...)
	}
	s.Env, s.StrangerEnv = clientEnv(userKey), clientEnv(strangerKey)
	return s
}

// gitShell returns the script that stands in for a git host's login shell.
func (c Config) gitShell(lfsURL string) string {
	var script strings.Builder
	for _, entry := range c.env() {
		fmt.Fprintln(&script, "export", testkit.ShellQuote(entry))
	}
	fmt.Fprintf(&script, `eval "set -- $SSH_ORIGINAL_COMMAND"
case $1 in
git-upload-pack | git-receive-pack) exec %s "${1#git-}" %s"$2" ;;
git-lfs-authenticate) printf '{"href":"%%s/%%s/info/lfs"}' %s "${2#/}" ;;
*) exit 127 ;;
esac
`, testkit.ShellQuote(c.Git), testkit.ShellQuote(c.Root+"/"), lfsURL)
	return script.String()
}

func findSSHD(t testing.TB) string {
	t.Helper()
	sshd, err := exec.LookPath("/usr/sbin/sshd")
	if err != nil {
		testkit.Unavailable(t, "sshd is not installed: install the package openssh-server")
	}
	if os.Geteuid() == 0 { // its service would make this empty directory
		must(t, os.MkdirAll("/run/sshd", 0o755))
	}
	return sshd
}

func newKey(t testing.TB, dir, name string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path).Run())
	return path
}
