package workspace

import (
	"slices"
	"strings"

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
