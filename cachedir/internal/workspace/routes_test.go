package workspace

import (
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tf"
)

func routesWith(t *testing.T, file, text string, env ...string) Routes {
	home := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(home, file)), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(home, file), []byte(text), 0o600))
	inv, err := tf.Parse(t.TempDir(), []string{"init"}, append(env, "HOME="+home))
	require.NoError(t, err)
	return ReadCLIConfig(inv).Routes()
}

func TestIsDirect(t *testing.T) {
	const address = "my-registry.test/ns/a"
	for text, want := range map[string]bool{
		"": true,
		`credentials "other.test" { token = "t" }`:                     true,
		"provider_installation {\n direct {}\n}":                       true,
		`host "my-registry.test" { services = { "modules.v1" = "" } }`: false,
		`credentials "My-Registry.test" { token = "t" }`:               false,
		`credentials_helper "vault" {}`:                                false,
		"provider_installation {\n network_mirror {}\n direct {}\n}":   false,
		`{"provider_installation": []}`:                                false,
	} {
		require.Equal(t, want, routesWith(t, ".terraformrc", text).IsDirect(address), text)
	}
	require.False(t, routesWith(t, "none", "", "TF_TOKEN_my__registry_test=t").IsDirect(address))
	require.False(t, routesWith(t, ".terraform.d/"+credentialsFile, `{"credentials":{"my-registry.test":{}}}`).IsDirect(address))
	require.False(t, routesWith(t, ".terraform.d/plugins/"+address+"/a.zip", "").IsDirect(address))
}

func TestProxy(t *testing.T) {
	routes := routesWith(t, "none", "", "https_proxy=proxy.test:3128", "NO_PROXY=.inside.test, 192.0.2.0/24,port.test:8443")
	for host, proxied := range map[string]bool{
		"a.test": true, "notinside.test": true, "port.test": true,
		"a.inside.test": false, "192.0.2.7": false, "port.test:8443": false, "127.0.0.1:1": false,
	} {
		proxy, err := routes.Proxy(&url.URL{Scheme: "https", Host: host})
		require.NoError(t, err)
		require.Equal(t, proxied, proxy != nil && proxy.String() == "http://proxy.test:3128", host)
	}
}
