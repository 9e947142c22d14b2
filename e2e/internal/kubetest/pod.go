package kubetest

import (
	"fmt"
	"net/url"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

// NeedPods skips a test whose user cannot call [Namespace.InPod].
func NeedPods(t testing.TB) {
	probe := exec.Command("true")
	probe.SysProcAttr = ownNamespaces()
	if err := probe.Run(); err != nil {
		t.Skipf("needs the privilege to make namespaces: %v", err)
	}
}

// With Unshareflags, Go also makes every mount private.
func ownNamespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWUTS}
}

// InPod returns a command with cmd's arguments, directory and environment, which sees what a container
// does: the pod's host name, the server's address, and the service account of [Runner].
func (n *Namespace) InPod(pod string, cmd *exec.Cmd) *exec.Cmd {
	server, err := url.Parse(n.URL)
	require.NoError(n.t, err)
	script := fmt.Sprintf(`umask 022
echo %s >/proc/sys/kernel/hostname
mount -n -t tmpfs tmpfs /var/run
account=/var/run/secrets/kubernetes.io/serviceaccount
mkdir -p $account
cat %s >$account/ca.crt
printf %s >$account/namespace
printf %s >$account/token
exec "$@"`, testkit.ShellQuote(pod), testkit.ShellQuote(n.CAFile()), n.Name, Runner)
	inPod := exec.Command("sh", append([]string{"-ec", script, "sh"}, cmd.Args...)...)
	inPod.Dir, inPod.SysProcAttr = cmd.Dir, ownNamespaces()
	inPod.Env = append(slices.Clip(cmd.Environ()),
		"KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port())
	return inPod
}
