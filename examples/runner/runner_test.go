package main

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/statelock"
)

// The runs against real tools are in e2e/examplestest.

func TestFindRoots(t *testing.T) {
	repo := fstest.MapFS{}
	for name, text := range map[string]string{
		"prod/main.tf":                   "\ufeffmodule \"n\" {\r\n  glob = \"a/*\"\r\n  source\t=\"../network/\" /* why */\r\n}\r\n",
		"json/main.tf.json":              `{"module": {"d": {"source": "./dns"}}}`,
		"json/dns/main.tf":               "",
		"network/main.tf":                "",
		"staging/main.tofu":              "# source = \"../prod\"\n/*\nsource = \"../json\"\n*/\nresource \"a\" \"b\" { source = \"./\" }",
		"modules/unused/main.tf":         "",
		"prod/.terraform/modules/a/a.tf": "",
		"docs/README.md":                 "",
		"docs/.draft.tf":                 "",
	} {
		repo[name] = &fstest.MapFile{Data: []byte(text)}
	}
	roots, err := findRoots(repo)
	require.NoError(t, err)
	require.Equal(t, []string{"json", "prod", "staging"}, roots)

	_, err = findRoots(fstest.MapFS{"README.md": {}})
	require.ErrorContains(t, err, "found no Terraform root")
}

func TestNamedRoots(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{"a/main.tf": {}, "b/README.md": {}}))

	roots, err := chooseRoots(dir, []string{"a/", "./a"})
	require.NoError(t, err)
	require.Equal(t, []string{"a"}, roots)
	for _, name := range []string{"b", "missing", "a/main.tf"} {
		_, err = chooseRoots(dir, []string{name})
		require.ErrorContains(t, err, "not a directory with Terraform files")
	}
}

func TestFlags(t *testing.T) {
	required := []string{"-repo", "url", "-data", "dir"}
	cfg, err := parseFlags(append(required, "-force-unlock", "Auto", "a"))
	require.NoError(t, err)
	require.Equal(t, statelock.Auto, cfg.policy.ForceUnlock)
	require.Equal(t, filepath.Join("dir", "cache"), cfg.cache)

	for want, args := range map[string][]string{
		"required":              {"-repo", ""},
		"at least 1":            {"-parallel", "0"},
		"negative":              {"-timeout", "-1s"},
		"go together":           {"-force-unlock", "yes"},
		"auto":                  {"-force-unlock", "maybe"},
		"inside the repository": {"../other"},
		"put flags first":       {"a", "-tool", "tofu"},
	} {
		_, err := parseFlags(append(required, args...))
		require.ErrorContains(t, err, want)
	}
}
