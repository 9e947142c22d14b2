package commandtest

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const replicas = `variable "replicas" { default = 1 }
output "replicas" { value = var.replicas }`

func (s *site) bash(dir, line string, code int) string {
	s.Helper()
	cmd := s.sh(dir, line)
	cmd.Path, cmd.Args[0] = "/bin/bash", "bash"
	return console.Start(s.T, cmd).Exits(code)
}

func TestEveryDescriptorReachesTheTool(t *testing.T) {
	eachTool(t, func(s *site) {
		dir := s.root(replicas)
		for value, input := range map[string]string{
			"3": "/dev/fd/3 3<<<'replicas = 3'", "10": "/dev/fd/10 10<<<'replicas = 10'", "12": "/dev/fd/12 4</dev/null 12<<<'replicas = 12'",
			"63": "<(echo replicas = 63)", "0": "/dev/stdin <<<'replicas = 0'",
		} {
			require.Equal(s, value+"\n", s.bash(dir, "TF apply -auto-approve >/dev/null -var-file="+input+" && TF output -raw replicas", 0))
		}
	})
}

func TestABackendConfigMayBeAPipe(t *testing.T) {
	eachTool(t, func(s *site) {
		_, settings, _ := strings.Cut(s.backend.HCL("prod"), `"http" {`)
		settings, _, _ = strings.Cut(settings, "}")
		echo := "echo " + testkit.ShellQuote(settings)
		for _, init := range []string{"TF init -backend-config=<(" + echo + ")", echo + " | TF init -backend-config=/dev/stdin"} {
			dir := s.TempDir()
			require.NoError(s, tfrig.WriteRoot(dir, "terraform {\n backend \"http\" {}\n}", replicas))
			s.bash(dir, init+" && TF apply -auto-approve", 0)
			require.Contains(s, string(s.backend.State("prod")), "replicas")
		}
	})
}

func TestACommandThatCannotBeProtectedRunsWithOneLine(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.root(replicas)
	s.run(dir, "TF apply -auto-approve && echo nonsense >corrupt.plan", 0)
	for _, test := range []struct{ setting, args, names string }{
		{"HOME=/dev/null PROCSAFE_DIR=", "init", "PROCSAFE_DIR"},
		{"HOME=/dev/null PROCSAFE_DIR=", "validate", "PROCSAFE_DIR"},
		{"HOME= PROCSAFE_DIR=", "output -json", "PROCSAFE_DIR"},
		{"PROCSAFE_DIR='~/x'", "plan", "PROCSAFE_DIR"},
		{"PROCSAFE_FORCE_UNLOCK=always", "plan", "PROCSAFE_FORCE_UNLOCK"},
		{"", "apply corrupt.plan", "not known"},
	} {
		outcome := func(program string) string {
			return s.run(dir, test.setting+" "+program+" "+test.args+" 2>stderr; echo $?; cat stderr", 0)
		}
		var notices []string
		var rest strings.Builder
		for line := range strings.Lines(outcome("TF")) {
			if strings.HasPrefix(line, "procsafe: ") {
				notices = append(notices, line)
			} else {
				rest.WriteString(line)
			}
		}
		require.Equal(t, slowLock.ReplaceAllString(outcome(s.rig.Tool), ""), slowLock.ReplaceAllString(rest.String(), ""), test)
		require.Len(t, notices, 1, test)
		require.Contains(t, notices[0], test.names)
	}
	require.NoDirExists(t, dir+"/~")
}

const planEncryption = `TF_ENCRYPTION=key_provider "pbkdf2" "k" {
  passphrase = "a passphrase of some length"
  iterations = 200000
}
method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
plan { method = method.aes_gcm.m }`

func TestAnEncryptedPlanIsAppliedButNeverPushed(t *testing.T) {
	s := newSite(t, testkit.Tofu)
	s.rig.Env = append(s.rig.Env, planEncryption)
	dir := s.root(replicas)
	s.run(dir, "TF plan -out=p && TF apply p && TF plan -var replicas=2 -out=p", 0)
	mend := s.backend.Inject("prod", httpbackend.Fault{Op: httpbackend.Save, Status: http.StatusForbidden})
	next := lastLine(s.run(dir, "TF apply p", 1))
	mend()
	s.run("/", lastLine(s.run("/", next+" -push", 1)), 0)
	require.Equal(t, "1\n", s.run(dir, "rm errored.tfstate; TF output -raw replicas", 0))
}

func TestAnOldErroredStateBlocksNothing(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.root(replicas)
	require.Contains(t, s.run(dir, "echo {} >errored.tfstate; TF init", 0), "errored.tfstate")
	s.run(dir, "TF apply -auto-approve && test -s errored.tfstate", 0)
}

func TestOffTouchesNothing(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.rootWithOneApplied()
	s.failToSave(dir)
	s.run(dir, "TF apply -auto-approve", 1)
	s.run(dir, "PROCSAFE_OFF=1 TF apply -auto-approve", 0)

	unused := t.TempDir()
	s.run(dir, "export PROCSAFE_OFF=1 PROCSAFE_DIR="+unused+"; TF init && TF plan", 0)
	entries, err := os.ReadDir(unused)
	require.NoError(t, err)
	require.Empty(t, entries)
}
