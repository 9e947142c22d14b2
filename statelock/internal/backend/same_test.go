package backend

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tf"
)

func targetOf(t *testing.T, kind, config string, files map[string]string, env ...string) Target {
	dir := t.TempDir()
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	b := Backend{Type: kind, Workspace: "default", inv: tf.Invocation{Dir: dir, DataDir: dir, Env: env}}
	require.NoError(t, json.Unmarshal([]byte("{"+config+"}"), &b.config))
	return b.Target()
}

// Each state is reached by random spellings, and with random secrets.
func TestOneStateMayBeTheSameAndTwoAreNeverSurely(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	dir := t.TempDir()
	reach := func() (state string, target Target) {
		port, path, tenant, workspace := pick(":81", ":82"), pick("a", "b"), pick("dev", "prod"), pick("default", "default", "eu")
		server := pick("http://", "http://ci:hunter2@") + pick("localhost", "LOCALHOST", "127.0.0.1", "[::1]", "alias.test") + port
		b := Backend{Type: pick("http", "s3", "kubernetes"), Workspace: workspace, inv: tf.Invocation{Dir: dir + pick("/1", "/2")}}
		config := map[string]string{"password": "hunter2", "secret_key": "hunter2", "token": pick("", "hunter2")}
		switch b.Type {
		case "http":
			b.Workspace, workspace = "default", "default" // it has no other
			config["address"], config["username"] = server+pick("/", "//", "/./")+path+pick("", "/", "?token=hunter2"), tenant
		case "s3":
			config["endpoint"], config["bucket"], config["key"], config["profile"] = server, "b", path, tenant
		default:
			config["host"], config["secret_suffix"], config["namespace"] = server, path, tenant
		}
		text, _ := json.Marshal(config)
		require.NoError(t, json.Unmarshal(text, &b.config))
		state, target = fmt.Sprint(b.Type, port, path, tenant, workspace), b.Target()
		target.Lineage = pick("", state)
		return state, target
	}
	sure, may := 0, 0
	for range 5000 {
		stateA, a := reach()
		stateB, b := reach()
		require.True(t, SurelySame(a, a))
		require.Equal(t, MaySame(a, b), MaySame(b, a))
		require.Equal(t, SurelySame(a, b), SurelySame(b, a))
		if stateA == stateB {
			may++
			require.True(t, MaySame(a, b), "%+v\n%+v", a, b)
		} else if a.Lineage != "" && b.Lineage != "" {
			require.False(t, MaySame(a, b), "%+v\n%+v", a, b)
		}
		if SurelySame(a, b) {
			sure++
			require.Equal(t, stateA, stateB)
		}
		stored, _ := json.Marshal(a)
		require.NotContains(t, string(stored), "hunter2")
	}
	require.Greater(t, may, 50)
	require.Greater(t, sure, 5)
	require.False(t, SurelySame(Target{}, Target{}))
}

func TestAKubeconfigIsReadAsYAML(t *testing.T) {
	const config = `current-context: Acme prod
contexts:
- {name: Acme test, context: {cluster: test}}
- name: Acme prod
  context:
    cluster: prod
    extensions: [{name: x, extension: {server: nonsense}}]
clusters:
- {name: test, cluster: {server: "https://10.0.0.1"}}
- name: prod
  cluster:
    server: >-
      https://10.0.0.2
`
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(config)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	of := func(text string, env ...string) Target {
		return targetOf(t, "kubernetes", `"secret_suffix":"a","config_path":"k"`, map[string]string{"k": text}, env...)
	}
	require.Equal(t, "10.0.0.2", of(config).Host)
	require.True(t, SurelySame(of(config), of(string(wide))))
	require.False(t, MaySame(of(config), of(config, "KUBE_CTX=Acme test")))
	require.False(t, of("{").IsKnown())
}

func TestAnAWSProfileCanNameTheServer(t *testing.T) {
	const config = "\ufeff[profile a]\r\nendpoint_url = http://10.0.0.1 # ours\r\n[profile b]\r\nservices = s\r\n" +
		"[services s]\r\ns3 =\r\n  endpoint_url = http://10.0.0.2\r\n"
	of := func(profile string) Target {
		return targetOf(t, "s3", `"bucket":"b","key":"k"`, map[string]string{"c": config}, "AWS_CONFIG_FILE=c", "AWS_PROFILE="+profile)
	}
	require.Equal(t, []string{"s3://b/k on 10.0.0.1", "s3://b/k on 10.0.0.2", "s3://b/k"}, []string{of("a").Name, of("b").Name, of("c").Name})
	require.False(t, MaySame(of("a"), of("b")))
}

func TestAHugeFileGivesNoLocalKey(t *testing.T) {
	text := "terraform {\n backend \"s3\" {}\n}\n#" + string(make([]byte, maxSettings))
	key, _ := keyOf(t, map[string]string{"main.tf": text}, "init")
	require.Regexp(t, "^init:", key)
}
