package tf

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDirectories(t *testing.T) {
	start, other := t.TempDir(), t.TempDir()
	for name, test := range map[string]struct {
		args, env    []string
		dir, dataDir string
	}{
		"plain":             {[]string{"init"}, []string{}, start, filepath.Join(start, ".terraform")},
		"relative chdir":    {[]string{"-chdir=a", "init"}, []string{}, filepath.Join(start, "a"), filepath.Join(start, "a", ".terraform")},
		"two dashes":        {[]string{"--chdir=a", "init"}, []string{}, filepath.Join(start, "a"), filepath.Join(start, "a", ".terraform")},
		"no equals sign":    {[]string{"-chdir", "a", "init"}, []string{}, filepath.Join(start, "a"), filepath.Join(start, "a", ".terraform")},
		"absolute chdir":    {[]string{"-chdir=" + other, "init"}, []string{"TF_DATA_DIR=d"}, other, filepath.Join(other, "d")},
		"late chdir":        {[]string{"init", "-chdir=a"}, []string{"TF_DATA_DIR=" + other}, start, other},
		"last variable set": {[]string{"init"}, []string{"TF_DATA_DIR=a", "TF_DATA_DIR=b"}, start, filepath.Join(start, "b")},
	} {
		t.Run(name, func(t *testing.T) {
			inv, err := Parse(start, test.args, test.env)
			require.NoError(t, err)
			require.Equal(t, "init", inv.Subcommand)
			require.Equal(t, test.dir, inv.Dir)
			require.Equal(t, test.dataDir, inv.DataDir)
		})
	}
}

func TestParentOfALinkIsPhysical(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows resolves .. before it follows a link")
	}
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(filepath.Join(root, "real", "deep"), 0o777))
	if err := os.Symlink(filepath.Join(root, "real", "deep"), filepath.Join(root, "link")); err != nil {
		t.Skip("no symbolic links:", err)
	}
	require.Equal(t, filepath.Join(root, "real", "new"), Resolve(filepath.Join(root, "link"), "../new"))
}

func TestOptions(t *testing.T) {
	cmd := exec.Command("terraform", "init", "-var", "-upgrade", "--lockfile", "readonly", "-json=false", "-plugin-dir=c")
	cmd.Env = []string{`TF_CLI_ARGS=-json -plugin-dir 'b b'`, `TF_CLI_ARGS_init=-plugin-dir="a a" -reconfigure`, "TF_CLI_ARGS_plan=-upgrade"}
	inv, err := FromCmd(cmd)
	require.NoError(t, err)
	require.Equal(t, []string{"a a", "b b", "c"}, inv.Values("plugin-dir"))
	require.Equal(t, "readonly", inv.Value("lockfile"))
	require.False(t, inv.Bool("json", true), "the command line wins")
	require.False(t, inv.Bool("upgrade", false), "it is the value of -var")
	require.True(t, inv.Bool("reconfigure", false))
	require.True(t, inv.Bool("lock", true))
}

func TestSubcommands(t *testing.T) {
	env := []string{"TF_CLI_ARGS_state=-wrong", "TF_CLI_ARGS_state_rm=-lock=false", "TF_CLI_ARGS_state_replace_provider=-x"}
	for line, want := range map[string]string{
		"state rm a.b":           "state rm -lock=false a.b",
		"state replace-provider": "state replace-provider -x",
		"-help plan":             "help",
		"plan -version":          "version -version",
		"taint -- -h":            "taint -- -h",
		"-v ./run.sh":            "./run.sh",
	} {
		inv, err := Parse("", strings.Fields(line), env)
		require.NoError(t, err)
		require.Equal(t, want, strings.Join(append([]string{inv.Subcommand}, inv.Args...), " "))
	}
}

func TestReadsOnce(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it has no such paths")
	}
	for line, want := range map[string]bool{
		"apply -var-file=/dev/fd/63": true, "init -backend-config /dev/stdin": true, "state push -": true,
		"plan -var-file=/dev/zero": true, "plan -var-file=/dev/null -out=/dev/stdout": false, "apply tfcli.go": false,
	} {
		inv, err := Parse("", strings.Fields(line), []string{})
		require.NoError(t, err)
		require.Equal(t, want, inv.ReadsOnce(), line)
	}
}

func TestRefusalsQuoteNothing(t *testing.T) {
	_, err := Parse("", []string{"init"}, []string{`TF_CLI_ARGS=-var="secret`})
	require.EqualError(t, err, "TF_CLI_ARGS ends inside a quote or after a backslash")
	_, err = Parse("", []string{"-chdir=", "secret", "init"}, nil)
	require.ErrorContains(t, err, "-chdir needs a directory")
}

func TestSplitWords(t *testing.T) {
	for text, want := range map[string][]string{
		"":                 nil,
		" a\tb\r\n":        {"a", "b"},
		`a\ b "c\"d" 'e\'`: {"a b", `c"d`, `e\`},
		`"" a"b c"d`:       {"", "ab cd"},
		`a ';' b; c`:       {"a", ";", "b"},
	} {
		words, err := splitWords(text)
		require.NoError(t, err)
		require.Equal(t, want, words, text)
	}
}
