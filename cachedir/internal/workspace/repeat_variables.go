package unchanged

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

// A bearing is what an environment variable has on an init.
type bearing int

const (
	// mayBear counts until an init has run with another value, and has left the same result.
	// No list could name what every runner changes from job to job.
	mayBear bearing = iota
	bears
	bearsNot
)

// The beginnings of names, in upper case.
var (
	// What the tools, their backends and git read. A change of these is never taken for idle: the
	// next value may be refused, or lead elsewhere. That includes TF_VAR_*, which an init may evaluate.
	readByInit = []string{
		"TF_", "TFE_", "TFC_", "TERRAFORM_", "TOFU_", "OPENTOFU_", "HCP_", "HOME", "APPDATA", "XDG_", "NETRC",
		"HTTP_", "HTTPS_", "NO_PROXY", "ALL_PROXY", "SSL_", "GIT_CONFIG", "GIT_SSH", "GIT_SSL", "GIT_ASKPASS",
		"AWS_", "ARM_", "AZURE_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "KUBE_", "KUBECONFIG", "CONSUL_", "PG",
		"ALICLOUD_", "ALIBABA_", "OSS_", "TENCENTCLOUD_", "OCI_", "VAULT_", "BAO_",
	}

	// What shells and the common CI systems say about the job.
	aboutTheJob = []string{
		"PROCSAFE_", "PWD", "OLDPWD", "SHLVL", "HOSTNAME", "TMPDIR", "TRACEPARENT", "CI_", "GITHUB_", "RUNNER_", "ACTIONS_",
		"GITLAB_", "BUILD_", "BUILDKITE_", "CIRCLE_", "BITBUCKET_", "CODEBUILD_", "JENKINS_",
	}
)

func bearingOf(name string) bearing {
	begins := func(prefix string) bool { return strings.HasPrefix(strings.ToUpper(name), prefix) }
	switch {
	case name == "_", slices.ContainsFunc(aboutTheJob, begins):
		return bearsNot
	case slices.ContainsFunc(readByInit, begins):
		return bears
	}
	return mayBear
}

func variablesOf(inv tf.Invocation) map[string]string {
	variables := map[string]string{}
	for _, entry := range inv.Env {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = value
	}
	return variables
}

var (
	reference = regexp.MustCompile(`\b(var|local)\s*[.\[]`)
	fileCall  = regexp.MustCompile(`\b(file\w*|templatefile)\s*\(`)
)

// checkNoFileIsRead fails if what an init evaluates could be computed from a file, since that may be any.
func checkNoFileIsRead(inv tf.Invocation, moduleDirs []string) error {
	evaluated := []string{inv.Getenv("TF_ENCRYPTION")}
	var referable []string
	for _, path := range backendFiles(inv) {
		text, err := disk.ReadLimited(path, maxFileSize)
		if err != nil && !disk.IsAbsent(err) && !errors.Is(err, disk.ErrNotRegular) {
			return err
		}
		evaluated = append(evaluated, string(text))
	}
	for _, dir := range moduleDirs {
		for _, name := range slices.DeleteFunc(disk.Names(dir), func(name string) bool { return !tf.IsConfigFile(name) }) {
			text, readErr := disk.ReadLimited(filepath.Join(dir, name), maxFileSize)
			file, err := tf.ParseConfig(name, string(text))
			if readErr != nil || err != nil {
				return errors.New("a configuration file is not understood")
			}
			for kind, block := range file.BlocksOf(map[string]int{"terraform": 0, "module": 1, "provider": 1, "locals": 0}) {
				if kind != "provider" {
					referable = append(referable, block.Text)
				}
				switch kind {
				case "provider":
					evaluated = append(evaluated, block.Get("for_each").Text)
				case "terraform":
					evaluated = append(evaluated, block.Text)
				case "module":
					evaluated = append(evaluated, block.Get("source").Text, block.Get("version").Text)
				}
			}
		}
	}
	if slices.ContainsFunc(evaluated, reference.MatchString) {
		evaluated = append(evaluated, referable...)
	}
	if slices.ContainsFunc(evaluated, fileCall.MatchString) {
		return errors.New("a source, the backend or a provider's for_each may be computed from a file")
	}
	return nil
}
