// Package gitserver serves a directory of repositories on loopback, with real
// programs: git http-backend behind TLS, sshd, and git daemon. Each server
// stands behind a proxy that can break its connections, and ends with the test.
package gitserver

import (
	"context"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/procsafe/procsafe/internal/testkit/faultproxy"
)

// A Config says what to serve, and how.
type Config struct {
	Git  string   // the program's path
	Root string   // each repository below it is served, bare or not
	Env  []string // for the server's gits; it should keep them from the machine's config

	// Token is the password that https asks for, of any user. "" asks for none.
	Token string

	// HTTP2 makes https offer HTTP/2.
	HTTP2 bool
}

// A Server is running.
type Server struct {
	// URL + "/NAME" is the repository NAME below the root. It holds no token.
	URL string

	// Env makes a client trust the server and, for ssh, be trusted by it.
	Env []string

	// Proxy is what URL leads to.
	Proxy *faultproxy.Proxy
}

// env lets clients fetch any commit by its name, and ask for partial clones,
// as the large hosts do.
func (c Config) env() []string {
	return append([]string{"GIT_CONFIG_PARAMETERS='uploadpack.allowFilter=true' 'uploadpack.allowAnySHA1InWant=true'"}, c.Env...)
}

// Daemon serves git://.
func Daemon(t testing.TB, c Config) *Server {
	t.Helper()
	proxy := faultproxy.Start(t, inetd(t, c.env(), c.Git, "daemon", "--inetd", "--log-destination=none", "--export-all", "--base-path="+c.Root))
	return &Server{URL: "git://" + proxy.Addr, Proxy: proxy}
}

// inetd runs a program for each connection, with that as its input and output.
// So no port has to be guessed, and no daemon can outlive the test.
func inetd(t testing.TB, env []string, program string, args ...string) (addr string) {
	return faultproxy.Serve(t, func(ctx context.Context, conn *net.TCPConn) {
		socket, err := conn.File()
		if err != nil {
			return
		}
		defer socket.Close()
		cmd := exec.CommandContext(ctx, program, args...)
		cmd.Env, cmd.Stdin, cmd.Stdout = env, socket, socket
		// With its connection closed it ends by itself, and reaps its children.
		cmd.Cancel, cmd.WaitDelay = func() error { return nil }, 10*time.Second
		_ = cmd.Run() // the client reports what went wrong
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t testing.TB, path, content string) string {
	t.Helper()
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
