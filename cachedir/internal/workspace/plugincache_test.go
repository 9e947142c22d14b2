//go:build unix

package workspace

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tf"
)

func TestPluginCache(t *testing.T) {
	home := t.TempDir()
	find := func(program string, env ...string) string {
		inv, err := tf.Parse(home, []string{"init"}, append(env, "HOME="+home))
		require.NoError(t, err)
		return string(ReadCLIConfig(inv).PluginCache(program))
	}
	for text, want := range map[string]string{
		"# plugin_cache_dir = \"/a\"\n/* plugin_cache_dir = \"/b\"\n*/": "",
		"\ufeffplugin_cache_dir = \"$HOME/a#b\" // mine\r\n":            home + "/a#b",
		`{"plugin_cache_dir": "relative"}`:                              home + "/relative",
	} {
		require.NoError(t, os.WriteFile(home+"/.terraformrc", []byte(text), 0o600))
		require.Equal(t, want, find("tofu"), text)
	}
	require.NoError(t, os.WriteFile(home+"/.terraformrc", []byte(`plugin_cache_dir = "relative"`), 0o600))
	require.NoError(t, os.WriteFile(home+"/.tofurc", []byte(`plugin_cache_dir = "/tofu"`), 0o600))
	require.Equal(t, "/tofu", find("tofu"))
	require.Equal(t, home+"/relative", find("terraform1.9.8"))
	require.Equal(t, "/variable", find("tofu", "TF_PLUGIN_CACHE_DIR=/variable"))
}
