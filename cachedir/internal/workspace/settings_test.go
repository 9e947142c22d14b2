//go:build unix

package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tf"
)

func TestWhatChangesTheSettings(t *testing.T) {
	home, dir, mirror := t.TempDir(), t.TempDir(), t.TempDir()
	env := []string{"HOME=" + home}
	read := func(args ...string) Settings {
		inv, err := tf.Parse(dir, append(args, "init"), env)
		require.NoError(t, err)
		return ReadCLIConfig(inv).Settings()
	}
	write := func(path, text string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	plain := read()
	write(home+"/.terraformrc", "# mine\r\ncredentials \"example.com\" { token = \"rotated\" }\r\nplugin_cache_dir = \"/c\"\r\n")
	write(home+"/.terraform.d/credentials.tfrc.json", "{}")
	require.Equal(t, plain, read())

	seen := map[string]bool{plain.Key: true}
	for i, change := range []func(){
		func() { write(home+"/.tofurc", `disable_checkpoint = true host "example.com" { services = {} }`) },
		func() { write(home+"/.tofurc", `credentials "a" { token = "$${" }`) },
		func() { write(home+"/.tofurc", `host "example.com" { services = {} }`) },
		func() { write(home+"/.terraform.d/more.tfrc.json", `{"provider_installation": {}}`) },
		func() { write(home+"/.terraform.d/plugins/a/b/c/package.zip", "") },
		func() { env = append(env, "HTTPS_PROXY=http://127.0.0.1:1") },
		func() { env = append(env, "TF_CLI_CONFIG_FILE=own.tfrc") },
		func() {
			write(dir+"/own.tfrc", fmt.Sprintf("provider_installation {\nfilesystem_mirror { path = %q }\n}", mirror))
		},
		func() { write(mirror+"/a/b/c/package.zip", "") },
	} {
		change()
		changed := read()
		require.Empty(t, changed.Private, i)
		require.False(t, seen[changed.Key], i)
		seen[changed.Key] = true
	}

	write(dir+"/child/terraform.d/plugins/x", "")
	require.Empty(t, read().Private)
	require.NotEmpty(t, read("-chdir=child").Private)
	write(dir+"/own.tfrc", fmt.Sprintf("provider_installation {\nfilesystem_mirror { path = %q }\n}", dir+"/child"))
	require.NotEmpty(t, read().Private, "a mirror inside the workspace")
	env = append(env, "TF_CLI_CONFIG_FILE=", "TF_CLI_ARGS_init=-plugin-dir="+mirror+" -plugin-dir=")
	require.NotEmpty(t, read().Private)
}
