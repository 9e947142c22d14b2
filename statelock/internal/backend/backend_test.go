package backend

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tf"
)

func TestPlaceFollowsTheStateAndNotItsCredentials(t *testing.T) {
	of := func(kind, config string, env ...string) [2]string {
		dir := t.TempDir()
		recorded := "\ufeff" + `{"backend":{"type":"` + kind + `","config":{` + config + "}}}\r\n"
		require.NoError(t, os.WriteFile(filepath.Join(dir, "terraform.tfstate"), []byte(recorded), 0o600))
		b, err := Recorded(tf.Invocation{DataDir: dir, Env: env})
		require.NoError(t, err)
		return [2]string{b.Type, b.Place()}
	}
	first := of("http", `"address":"a","password":"x"`)
	require.Equal(t, "http", first[0])
	require.Equal(t, first, of("http", `"address":null`, "TF_HTTP_ADDRESS=a", "TF_WORKSPACE=default"))
	require.NotEqual(t, first, of("http", `"address":"b"`))
	require.Equal(t, of("http", `"address":"http://h/a"`), of("http", `"address":"http://ci:token@h/a"`))
	require.NotEqual(t, first, of("http", `"address":"a"`, "TF_WORKSPACE=prod"))
	require.Equal(t, of("kubernetes", `"secret_suffix":"a","namespace":null`), of("kubernetes", `"secret_suffix":"a","namespace":"default"`))
	require.Equal(t, [2]string{"kubernetes"}, of("kubernetes", ""))
	require.NotEqual(t, of("oss", `"key":"a"`), of("oss", `"key":"b"`))
	require.Zero(t, of("http", "torn"))
}

func keyOf(t *testing.T, files map[string]string, args string, env ...string) (string, error) {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	inv, err := tf.Parse(dir, strings.Fields(args), append([]string{}, env...))
	require.NoError(t, err)
	return Key(inv)
}

func recorded(kind, config string) map[string]string {
	return map[string]string{".terraform/terraform.tfstate": `{"backend":{"type":"` + kind + `","config":{` + config + "}}}"}
}

func TestOneStateHasOneKey(t *testing.T) {
	want, err := keyOf(t, recorded("s3", `"bucket":"b","key":"k","secret_key":"hunter2","endpoints":null`), "plan")
	require.NoError(t, err)
	require.Regexp(t, `^s3:b/k:default:[0-9a-f]{12}$`, want)
	const partial = "terraform {\n backend \"s3\" {}\n}\n"
	for args, files := range map[string]map[string]string{
		"init": {"main.tf": "\ufeff# backend \"gcs\"\r\nterraform {\r\n\tbackend \"s3\" {\r\n  bucket=\"b\" // ours\r\n  key = \"k\"\r\n}\r\n}"},
		"init -backend-config=bucket=b -backend-config key=k": {"main.tf": partial},
		"init -backend-config=prod.hcl":                       {"main.tf": partial, "prod.hcl": "\ufeffbucket = \"b\"\r\nkey = \"k\""},
		"-chdir=root init":                                    {"root/main.tf.json": `{"terraform":{"backend":{"s3":{"bucket":"b","key":"k"}}}}`},
	} {
		key, err := keyOf(t, files, args)
		require.NoError(t, err, args)
		require.Equal(t, want, key, args)
	}
}

func TestDifferentStatesHaveDifferentKeysWithoutSecrets(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range [][]string{
		{"s3", `"bucket":"b","key":"k"`, "plan"},
		{"s3", `"bucket":"b","key":"k"`, "plan", "TF_WORKSPACE=prod"},
		{"s3", `"bucket":"b","key":"k"`, "workspace new staging"},
		{"s3", `"bucket":"b","key":"k","workspace_key_prefix":"x"`, "plan", "TF_WORKSPACE=prod"},
		{"s3", `"bucket":"b","key":"k","endpoints":{"s3":"https://ci:hunter2@minio"}`, "plan"},
		{"s3", `"bucket":"b","key":"k"`, "plan", "AWS_ENDPOINT_URL_S3=https://other"},
		{"http", `"address":"https://ci:hunter2@h/a?token=hunter2"`, "plan"},
		{"http", `"address":"https://h/a?state=b"`, "plan"},
		{"http", `"address":"https://h/hunter2"`, "plan"},
		{"pg", `"conn_str":"postgres://ci:hunter2@h/a"`, "plan"},
		{"pg", `"conn_str":"host=h dbname=b password=hunter2"`, "plan"},
		{"kubernetes", `"secret_suffix":"a","host":"one"`, "plan"},
		{"kubernetes", `"secret_suffix":"a","host":"two"`, "plan"},
		{"local", "", "plan"},
		{"local", "", "plan"},
	} {
		key, err := keyOf(t, recorded(c[0], c[1]), c[2], c[3:]...)
		require.NoError(t, err, c)
		require.False(t, seen[key], c)
		require.NotContains(t, key, "hunter2")
		seen[key] = true
	}
	_, err := keyOf(t, recorded("new", `"a":"b"`), "plan")
	require.ErrorContains(t, err, `"new" backend`)
}

func TestNestedSettingsGiveTheKeyThatInitWillRecord(t *testing.T) {
	const address = `"organization":"o","workspaces":{"name":"w"}`
	want, err := keyOf(t, recorded("cloud", address), "plan")
	require.NoError(t, err)
	for name, text := range map[string]string{
		"a.tf":      "terraform {\ncloud {\norganization = \"o\"\nworkspaces { name = \"w\" }\n}\n}",
		"a.tf.json": `{"terraform":[{"cloud":{` + address + `}}]}`,
	} {
		key, err := keyOf(t, map[string]string{name: text}, "init")
		require.NoError(t, err)
		require.Equal(t, want, key, name)
	}
}
