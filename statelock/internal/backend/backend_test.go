package backend

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tfcli"
)

func TestPlaceFollowsTheStateAndNotItsCredentials(t *testing.T) {
	of := func(kind, config string, env ...string) Backend {
		dir := t.TempDir()
		recorded := "\ufeff" + `{"backend":{"type":"` + kind + `","config":{` + config + "}}}\r\n"
		require.NoError(t, os.WriteFile(filepath.Join(dir, "terraform.tfstate"), []byte(recorded), 0o600))
		return Of(tfcli.Invocation{DataDir: dir, Env: env})
	}
	first := of("http", `"address":"a","password":"x"`)
	require.Equal(t, "http", first.Type)
	require.Equal(t, first, of("http", `"address":null`, "TF_HTTP_ADDRESS=a", "TF_WORKSPACE=default"))
	require.NotEqual(t, first, of("http", `"address":"b"`))
	require.Equal(t, of("http", `"address":"http://h/a"`), of("http", `"address":"http://ci:token@h/a"`))
	require.NotEqual(t, first, of("http", `"address":"a"`, "TF_WORKSPACE=prod"))
	require.Equal(t, of("kubernetes", `"secret_suffix":"a","namespace":null`), of("kubernetes", `"secret_suffix":"a","namespace":"default"`))
	require.Equal(t, Backend{Type: "kubernetes"}, of("kubernetes", ""))
	require.NotEqual(t, of("oss", `"key":"a"`), of("oss", `"key":"b"`))
	require.Zero(t, of("http", "torn"))
}
