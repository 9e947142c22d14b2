package disttest

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/internal/testkit"
)

// wrapper does what those of setup-terraform and setup-opentofu do, which are in JavaScript.
const wrapper = `#!/bin/sh
"$VARIABLE/${0##*/}-bin" "$@"
code=$?
echo "$1 exitcode=$code" >>"$HOME/outputs"
exit $code
`

// useAction runs the steps of action.yml as GitHub does. What they write to GITHUB_PATH and GITHUB_ENV holds for
// the machine's later commands.
func (m *machine) useAction(ref string, with map[string]string, code int) (output string) {
	m.Helper()
	var action struct {
		Inputs map[string]struct{ Default string }
		Runs   struct {
			Steps []struct {
				Shell, Run string
				Env        map[string]string
			}
		}
	}
	text, err := os.ReadFile(filepath.Join(testkit.RepoRoot(), "action.yml"))
	require.NoError(m, err)
	require.NoError(m, yaml.Unmarshal(text, &action))
	contexts := map[string]string{"github.action_ref": ref}
	for name, input := range action.Inputs {
		contexts["inputs."+name] = input.Default
	}
	for name, value := range with {
		require.Contains(m, action.Inputs, name)
		contexts["inputs."+name] = value
	}
	evaluate := func(expression string) string {
		for name := range strings.SplitSeq(strings.Trim(expression, "${} "), " || ") {
			require.Contains(m, contexts, name)
			if contexts[name] != "" {
				return contexts[name]
			}
		}
		return ""
	}

	temp := m.home + "/runner's temp"
	m.run(`mkdir -p "$RUNNER_TEMP" && cd "$RUNNER_TEMP" && : >path && : >env`, 0, "RUNNER_TEMP="+temp)
	for _, step := range action.Runs.Steps {
		require.Equal(m, "bash", step.Shell)
		require.NotContains(m, step.Run, "${{", "an input would become code")
		env := []string{"RUNNER_OS=Linux", "RUNNER_ARCH=" + map[string]string{"amd64": "X64", "arm64": "ARM64"}[runtime.GOARCH],
			"RUNNER_TEMP=" + temp, "GITHUB_PATH=" + temp + "/path", "GITHUB_ENV=" + temp + "/env", "GITHUB_ACTION_PATH=" + m.home + "/action"}
		for name, value := range step.Env {
			env = append(env, name+"="+regexp.MustCompile(`\$\{\{.*?\}\}`).ReplaceAllStringFunc(value, evaluate))
		}
		output += m.run(step.Run, code, env...)
	}
	path := strings.TrimSpace(m.run(`echo "$PATH"`, 0))
	for _, dir := range linesOf(m.T, temp+"/path") {
		path = dir + ":" + path
	}
	m.env = append(append(m.env, "PATH="+path), linesOf(m.T, temp+"/env")...)
	return output
}

func linesOf(t *testing.T, file string) []string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

func TestAction(t *testing.T) {
	t.Parallel()
	testkit.Slow(t)
	files := releaseFiles(t)
	with := map[string]string{"releases-url": serve(t, files) + "/download"}

	for _, tool := range testkit.Sample(t, "", testkit.Terraform, testkit.Tofu) {
		t.Run(tool.String()+" under its wrapper", func(t *testing.T) {
			t.Parallel()
			m := newMachine(t, tool)
			variable, path := strings.ToUpper(m.tool)+"_CLI_PATH", m.tools+"/"+m.tool
			require.NoError(t, os.Rename(path, path+"-bin"))
			gobuild.Run(t, m.tools, nil, "sh", "-c", `printf %s "$1" >"$0" && chmod 755 "$0"`,
				path, strings.ReplaceAll(wrapper, "VARIABLE", variable))
			m.env = append(m.env, variable+"="+m.tools)

			m.useAction(tag, with, 0)
			m.doJob("")
			require.Contains(t, m.run("procsafe "+m.tool+" state pull", 0), "lineage")
			require.Equal(t, []string{"init exitcode=0", "plan exitcode=0", "apply exitcode=0"}, linesOf(t, m.home+"/outputs"))
		})
	}

	t.Run("by its commit, with no wrapper", func(t *testing.T) {
		t.Parallel()
		m := newMachine(t, testkit.Terraform)
		commit := m.run(`git init -q -b main ~/source && cd ~/source
			git config user.name test && git config user.email test@procsafe.test
			git config --global url."$PWD".insteadOf https://`+gobuild.Module+`
			git commit -q --allow-empty -m release && git tag -am release `+tag+` && git tag blobstore/`+tag+`
			git rev-parse HEAD`, 0)
		m.env = append(m.env, "GIT_ALLOW_PROTOCOL=file")
		require.Contains(t, m.useAction(strings.Repeat("0", 40), with, 1), "not a release")
		m.useAction(strings.TrimSpace(commit), with, 0)
		m.run(`test "$(command -v terraform)" -ef "$(command -v procsafe)"`, 0)
		m.run("command -v procsafe-store", 0)
		m.run(`test -e "$(dirname "$(command -v procsafe)")/tofu"`, 1)
		if *dist != "" {
			m.doJob("")
		}
	})

	t.Run("refusals", func(t *testing.T) {
		t.Parallel()
		m := newMachine(t, testkit.Terraform)
		require.Contains(t, m.useAction("main", with, 1), "not a release")
		require.Contains(t, m.useAction("v0.0.1", with, 1), "check that v0.0.1 has been released")
		damaged := t.TempDir()
		gobuild.Run(t, files, nil, "sh", "-c", `cp checksums.txt "$0" "$1" && echo >>"$1/$0"`, archive, damaged)
		mirror := map[string]string{"version": tag, "releases-url": serve(t, damaged) + "/download"}
		require.Contains(t, m.useAction("main", mirror, 1), "does not match checksums.txt")
		require.Empty(t, m.run("find ~ -name procsafe", 0))

		require.NoError(t, os.Remove(m.tools+"/terraform"))
		m.run(`ln -s $(type -P bash curl grep gzip mkdir mktemp sha256sum tar) ~/tools`, 0)
		m.env = append(m.env, "PATH="+m.tools) // which hides any tool that this computer has
		require.Contains(t, m.useAction(tag, with, 0), "::warning::")
	})
}

// actionlint reads an action only where a workflow uses it.
func TestActionlintAcceptsTheDocumentedSteps(t *testing.T) {
	needDist(t)
	steps := strings.Replace(documented(t, "uses:"), "procsafe/procsafe@VERSION", "./", 1)
	workflow := "on: push\njobs:\n  plan:\n    runs-on: ubuntu-latest\n    steps:\n" +
		regexp.MustCompile(`(?m)^-`).ReplaceAllString(steps, "      -")
	const lint = `git init -q . && cp "$1/action.yml" . && mkdir -p .github/workflows &&
		printf %s "$2" >.github/workflows/plan.yml && PATH="$1/.tools/actionlint/bin:$PATH" actionlint >&2`
	gobuild.Run(t, t.TempDir(), nil, "sh", "-c", lint, "sh", testkit.RepoRoot(), workflow)
}
