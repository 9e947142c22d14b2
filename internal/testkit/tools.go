package testkit

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// A Tool is a real program that scripts/install-tools.sh can install.
type Tool struct {
	folder  string // under .tools
	program string
	series  string // if set, a program from PATH must print this as its version
}

// The tools of scripts/tools.txt.
var (
	Terraform     = Tool{folder: "terraform", program: "terraform"}
	Terraform15   = Tool{folder: "terraform-1.5", program: "terraform", series: "v1.5."}
	Terraform013  = Tool{folder: "terraform-0.13", program: "terraform", series: "v0.13."}
	Tofu          = Tool{folder: "tofu", program: "tofu"}
	GitNew        = Tool{folder: "git-2.56", program: "git"}
	GitOld        = Tool{folder: "git-2.39", program: "git"}
	Etcd          = Tool{folder: "etcd", program: "etcd"}
	KubeAPIServer = Tool{folder: "kube-apiserver", program: "kube-apiserver"}
	Terragrunt    = Tool{folder: "terragrunt", program: "terragrunt"}
)

// String names the tool, for subtests.
func (tool Tool) String() string { return tool.folder }

// Find returns the path of the pinned program, or else of the one on PATH.
func (tool Tool) Find() (string, error) {
	if path, err := exec.LookPath(filepath.Join(RepoRoot(), ".tools", tool.folder, "bin", tool.program)); err == nil {
		return path, nil
	}
	if path, err := exec.LookPath(tool.program); err == nil && tool.inSeries(path) {
		return path, nil
	}
	return "", fmt.Errorf("%s is not installed: run `make tools`, or put it on PATH", tool)
}

// Path is [Tool.Find] for a test, which a missing tool ends with [Unavailable]. Any
// tool but git makes the test [Slow].
func (tool Tool) Path(t testing.TB) string {
	t.Helper()
	if tool.program != "git" {
		Slow(t)
	}
	path, err := tool.Find()
	if err != nil {
		Unavailable(t, err.Error())
	}
	return path
}

func (tool Tool) inSeries(path string) bool {
	if tool.series == "" {
		return true
	}
	cmd := exec.Command(path, "version")
	cmd.Env = append(os.Environ(), "CHECKPOINT_DISABLE=1", "TF_CLI_CONFIG_FILE="+os.DevNull)
	out, err := cmd.Output()
	return err == nil && strings.Contains(string(out), tool.series)
}

// Unavailable ends a test that lacks a tool: it fails under CI=true, where
// everything is installed, and is skipped elsewhere.
func Unavailable(t testing.TB, why string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(why)
	}
	t.Skip(why)
}

// RepoRoot returns the root of the checkout that this binary was built from.
func RepoRoot() string {
	if _, file, _, ok := runtime.Caller(0); ok && filepath.IsAbs(file) {
		return filepath.Join(filepath.Dir(file), "..", "..")
	}
	// Built with -trimpath: look above the working directory.
	for dir, _ := os.Getwd(); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "scripts", "tools.txt")); err == nil {
			return dir
		}
	}
	return "."
}
