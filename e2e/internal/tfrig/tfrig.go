// Package tfrig runs real terraform and tofu in an environment of their own,
// from which they reach nothing but servers on loopback.
package tfrig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/internal/testkit"
)

// A Rig is a tool with its own home, temporary directory and CLI config.
type Rig struct {
	Tool string   // the executable
	Env  []string // the whole environment of its commands
	Dir  string   // holds the home and TempDir

	registry *registry.Registry
}

// New makes a rig whose tool installs from reg, which may be nil. The tool
// comes first on the rig's PATH.
func New(tool string, reg *registry.Registry) (*Rig, error) {
	// Not a test's own directory: providers put sockets here, and the path of
	// a socket has at most 107 bytes.
	dir, err := os.MkdirTemp("", "tf")
	if err != nil {
		return nil, err
	}
	rig := &Rig{Tool: tool, Dir: dir, registry: reg}
	inherited := gitrig.Isolate(slices.DeleteFunc(os.Environ(), steersTheTool), "")
	rig.Env = slices.Concat(inherited, Offline(rig.ConfigFile()), []string{
		"HOME=" + dir, "TMPDIR=" + rig.TempDir(), FirstOnPath(filepath.Dir(tool), os.Environ()),
	})
	if reg != nil {
		rig.Env = append(rig.Env, "SSL_CERT_FILE="+reg.CertFile())
	}
	if err := errors.Join(os.Mkdir(rig.TempDir(), 0o700), rig.Configure("")); err != nil {
		rig.Close()
		return nil, err
	}
	return rig, nil
}

// ForTest is [New] for a test, whose end closes the rig.
func ForTest(t testing.TB, tool testkit.Tool, reg *registry.Registry) *Rig {
	t.Helper()
	rig, err := New(tool.Path(t), reg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(rig.Close)
	return rig
}

// Offline returns the variables that keep a tool from the user's CLI config, from its maker's check
// for a newer version, and from a cloud's metadata address. configFile is to hold [CLIConfig].
func Offline(configFile string) []string {
	return []string{"TF_CLI_CONFIG_FILE=" + configFile, "CHECKPOINT_DISABLE=1", "AWS_EC2_METADATA_DISABLED=true"}
}

// CLIConfig is the configuration of a tool that installs from reg, which may be nil.
func CLIConfig(reg *registry.Registry) string {
	const config = "disable_checkpoint = true\n"
	if reg == nil {
		return config
	}
	return config + reg.CLIConfig()
}

// steering begins the variables by which a developer's shell, or the CI that runs these tests,
// would change what the tool or procsafe does.
var steering = []string{
	"TF_", "TOFU_", "TG_", "PROCSAFE_", "GITHUB_", "AWS_", "KUBE", "XDG_", "SSL_CERT_", "HOME=", "TMPDIR=", "PATH=",
}

func steersTheTool(entry string) bool {
	begins := func(prefix string) bool { return strings.HasPrefix(entry, prefix) }
	return slices.ContainsFunc(steering, begins) && !begins("PROCSAFE_TEST_") // which finds leaked processes
}

// Close deletes the rig's directory.
func (r *Rig) Close() { _ = os.RemoveAll(r.Dir) }

// TempDir is the tool's TMPDIR.
func (r *Rig) TempDir() string { return filepath.Join(r.Dir, "tmp") }

// ConfigFile is the tool's CLI config.
func (r *Rig) ConfigFile() string { return filepath.Join(r.Dir, "cli.tfrc") }

// Configure sets what the CLI config says beyond the registry's address, such
// as [registry.Registry.MirrorConfig] or [FilesystemMirror].
func (r *Rig) Configure(extra string) error {
	return os.WriteFile(r.ConfigFile(), []byte(CLIConfig(r.registry)+extra), 0o644)
}

// Command returns the tool's command for the directory.
func (r *Rig) Command(dir string, args ...string) *exec.Cmd { return r.Program(dir, r.Tool, args...) }

// Program is [Rig.Command] for a program that runs the tool, such as a shell or procsafe.
func (r *Rig) Program(dir, program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, slices.Clone(r.Env)
	return cmd
}

// Run runs the tool with plain os/exec. An error carries the output too.
func (r *Rig) Run(dir string, args ...string) (string, error) {
	out, err := r.Command(dir, args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(r.Tool), strings.Join(args, " "), err, out)
	}
	return string(out), err
}

// EnvMap is Env in the form that terraform-exec's SetEnv takes.
func (r *Rig) EnvMap() map[string]string {
	env := map[string]string{}
	for _, entry := range r.Env {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}
