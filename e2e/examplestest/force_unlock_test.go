package examplestest

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/kubetest"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestForceUnlock(t *testing.T) {
	t.Parallel()
	rig, program := tfrig.ForTest(t, testkit.Terraform, nil), gobuild.ForTest(t, "examples/force-unlock")
	namespace := kubetest.Shared(t).NewNamespace(t)
	namespace.GrantDocumentedRoles(namespace)
	dir, account := t.TempDir(), t.TempDir()
	require.NoError(t, tfrig.WriteRoot(dir, namespace.HCL(), `resource "terraform_data" "a" {}`))
	require.NoError(t, os.Symlink(namespace.CAFile(), filepath.Join(account, "ca.crt")))
	require.NoError(t, os.WriteFile(filepath.Join(account, "token"), []byte(kubetest.Runner+"\n"), 0o600))
	reconcile := func(want string, args ...string) string {
		t.Helper()
		args = append(args, "-server", namespace.URL, "-namespace", namespace.Name, "-account", account, "-journal", t.TempDir(), dir)
		output, err := rig.Program("", program, args...).CombinedOutput()
		require.Contains(t, string(output), want)
		require.Equal(t, namespace.Holder() == "", err == nil, string(output))
		return string(output)
	}
	auto := []string{"-force-unlock", "auto", "-pods", "tf-runner-*", "-trust-deletion"}

	namespace.SetHolder("first", "runner@tf-runner-0", namespace.CreatePod("tf-runner-0").Add(time.Second))
	reconcile("pending lock first")
	reconcile("the holder is alive", auto...)
	namespace.DeletePod("tf-runner-0")
	reconcile("released lock first", auto...)

	namespace.SetHolder("second", "jo@laptop", time.Now())
	reconcile("pending lock second", auto...)
	reconcile("names another lock", "-force-unlock", "yes", "-lock-id", "first")
	reconcile("released lock second", "-force-unlock", "YES", "-lock-id", "second")

	// A runner meets the lock, and a controller releases it.
	pending := func(id string) []string {
		namespace.SetHolder(id, "runner@tf-runner-0", namespace.CreatePod("tf-runner-0").Add(time.Second))
		return []string{"-pending", regexp.MustCompile(`status: (\{.*)`).FindStringSubmatch(reconcile("pending lock " + id))[1]}
	}
	third := pending("third")
	reconcile("the holder is alive", append(third, auto...)...)
	namespace.DeletePod("tf-runner-0")
	reconcile(`ForceUnlock is "no"`, third...)
	reconcile("released lock third", append(third, auto...)...)
	fourth := pending("fourth")
	namespace.DeletePod("tf-runner-0")
	reconcile("the state does not have that lock", append(third, auto...)...)
	reconcile("names another lock", append(fourth, "-force-unlock", "yes", "-lock-id", "third")...)
	reconcile("released lock fourth", append(fourth, "-force-unlock", "yes", "-lock-id", "fourth")...)
}
