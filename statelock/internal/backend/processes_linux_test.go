package backend

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tf"
)

// initialised returns a directory whose state is on that API server.
func initialised(t *testing.T, server, suffix string) string {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, ".terraform"), 0o700))
	recorded := `{"backend":{"type":"kubernetes","config":{"config_path":"kubeconfig","secret_suffix":"` + suffix + `"}}}`
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".terraform", "terraform.tfstate"), []byte(recorded), 0o600))
	if server != "" {
		config := "clusters:\r\n- cluster:\r\n    tls-server-name: k8s\r\n    server: " + server + "\r\n"
		require.NoError(t, os.WriteFile(filepath.Join(dir, "kubeconfig"), []byte(config), 0o600))
	}
	return dir
}

// pose starts a process of that name, which ends when its input does.
func pose(t *testing.T, dir, name, argument string) (pid int) {
	program := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(program, []byte("#!/bin/sh\necho; read _; exit 0\n"), 0o700))
	cmd := exec.Command(program, argument)
	cmd.Dir, cmd.Env = dir, []string{}
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		require.NoError(t, stdin.Close())
		require.NoError(t, cmd.Wait())
	})
	_, err = bufio.NewReader(stdout).ReadByte()
	require.NoError(t, err)
	return cmd.Process.Pid
}

func TestProcessesAreThoseOnTheSameState(t *testing.T) {
	here := initialised(t, "https://one.example", "a")
	inv, err := tf.Parse(here, nil, []string{})
	require.NoError(t, err)
	for what, c := range map[string]struct {
		dir, name, argument string
		found               bool
	}{
		"the same directory":   {here, "terraform", "plan", true},
		"a provider":           {here, "terraform-provider-aws", "", true},
		"a versioned name":     {here, "tofu1.11.5", "apply", true},
		"a prefixed name":      {here, "ci-terraform", "apply", true},
		"the caller's tool":    {here, "tf", "apply", true},
		"a controller":         {here, "tofu-controller", "-leader-elect", false},
		"a language server":    {here, "terraform-ls", "serve", false},
		"another program":      {here, "editor", "plan", false},
		"another checkout":     {initialised(t, `"https://One.example:443/"`, "a"), "tofu", "plan", true},
		"an unknown cluster":   {initialised(t, "", "a"), "tofu", "plan", true},
		"another cluster":      {initialised(t, "https://two.example:6443", "a"), "tofu", "plan", false},
		"another state":        {initialised(t, "https://one.example", "b"), "tofu", "plan", false},
		"no initialised state": {t.TempDir(), "tofu", "plan", false},
	} {
		pid := pose(t, c.dir, c.name, c.argument)
		state, err := Of(inv)
		require.NoError(t, err)
		users, canSee, err := state.Processes("/opt/tf")
		require.NoError(t, err)
		if !canSee {
			t.Skip("it needs a /proc of this PID namespace")
		}
		require.Equal(t, c.found, slices.ContainsFunc(users, func(user Process) bool { return user.PID == pid }), what)
	}
}
