//go:build unix

package cachedir

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/disk"
)

// A repeater inits one workspace again and again. It has a provider, a local module and an installed one.
type repeater struct {
	*testCache
	ws     Workspace
	during func() error // the tool's run
}

const modulesJSON = `{"Modules":[{"Key":"","Dir":"."},{"Key":"child","Source":"./child","Dir":"child"},
	{"Key":"far","Source":"git::https://example.com/far","Dir":".terraform/modules/far"}]}`

func newRepeater(t *testing.T) *repeater {
	t.Parallel()
	tool := filepath.Join(t.TempDir(), "terraform")
	write(t, tool, "")
	require.NoError(t, errors.Join(os.Truncate(tool, 64<<20), os.Chmod(tool, 0o755))) // never run, and all a hole
	r := &repeater{testCache: newCache(t, Options{SkipUnchanged: true, Tool: tool}), ws: newRoot(t, "a")}
	r.ws.Args = []string{"init", "-upgrade=false", "-backend-config=backend.conf", "-backend-config=password=hunter2"}
	r.setenv("TF_CLI_CONFIG_FILE=" + r.path("cli.conf"))
	r.write("calls.tf", `module "child" { source = "./child" }`)
	r.write("child/main.tf", "")
	r.write("backend.conf", "")
	require.False(t, r.skips())
	require.True(t, r.skips())
	return r
}

func (r *repeater) path(name string) string { return filepath.Join(r.ws.Dir, name) }
func (r *repeater) write(name, text string) { write(r.t, r.path(name), text) }
func (r *repeater) setenv(entry string)     { r.ws.Env = append(slices.Clip(r.ws.Env), entry) }

func (r *repeater) init() (Report, error) {
	return r.InitFunc(r.t.Context(), r.ws, func(ctx context.Context, env map[string]string) (err error) {
		if !disk.Exists(r.path(".terraform/modules/far")) {
			r.write(".terraform/modules/far/main.tf", "# far")
		}
		r.write(".terraform/modules/modules.json", modulesJSON)
		if !disk.Exists(executable(r.ws, "a")) {
			err = install(ctx, r.ws, env, "a")
		}
		if during := r.during; during != nil {
			r.during = nil
			err = errors.Join(err, during())
		}
		return err
	})
}

func (r *repeater) skips() bool {
	r.t.Helper()
	report, _ := r.init()
	require.Equal(r.t, report.Skipped, report.Attempts == 0)
	return report.Skipped
}

func TestAChangeToAnyInputOrResultRunsTheInit(t *testing.T) {
	changes := map[string]func(*repeater){
		"the tool":        func(r *repeater) { require.NoError(r.t, os.Truncate(r.opts.Tool, 65<<20)) },
		"an argument":     func(r *repeater) { r.ws.Args = append(r.ws.Args, "-backend=false") },
		"a lost module":   func(r *repeater) { require.NoError(r.t, os.RemoveAll(r.path(".terraform/modules/far"))) },
		"a lost provider": func(r *repeater) { require.NoError(r.t, os.Remove(executable(r.ws, "a"))) },
		"a provider with its old size and time": func(r *repeater) {
			old, err := disk.Lstat(executable(r.ws, "a"))
			require.NoError(r.t, err)
			for now := old; now.Changed.Equal(old.Changed); now, _ = disk.Lstat(executable(r.ws, "a")) {
				write(r.t, executable(r.ws, "a"), string(make([]byte, providerSize)))
				require.NoError(r.t, os.Chtimes(executable(r.ws, "a"), time.Time{}, old.Modified))
			}
		},
		"a failed init": func(r *repeater) {
			same := r.ws.Args
			r.ws.Args, r.during = []string{"init", "-reconfigure"}, func() error { return errors.New("no") }
			_, err := r.init()
			require.Error(r.t, err)
			r.ws.Args = same
		},
		"another cache": func(r *repeater) { require.NoError(r.t, os.RemoveAll(r.dir)) },
	}
	for _, entry := range []string{"TF_WORKSPACE=b", "TF_VAR_a=1", "TF_CLI_ARGS_init=-no-color", "TF_ENCRYPTION=#", "AWS_PROFILE=b", "UNHEARD_OF=1"} {
		changes[entry] = func(r *repeater) { r.setenv(entry) }
	}
	for _, name := range []string{
		"new_override.tf", "a.tofu", "a.tf.json", "a.auto.tfvars", "a.tftest.hcl", "tests/a.tofutest.hcl", "child/main.tf", "backend.conf",
		"cli.conf", "terraform.d/plugins/a", ".terraform.lock.hcl", ".terraform/environment", ".terraform/terraform.tfstate",
		".terraform/modules/far/main.tf", ".terraform/modules/far/new.txt", ".terraform/modules/modules.json",
	} {
		changes[name] = func(r *repeater) { r.write(name, "{}") }
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			r := newRepeater(t)
			change(r)
			require.False(t, r.skips())
		})
	}
}

func TestWhatAnInitCannotReadDoesNotRunIt(t *testing.T) {
	r := newRepeater(t)
	for _, name := range []string{"main.tf", "child/main.tf", "backend.conf", ".terraform.lock.hcl"} {
		require.NoError(t, disk.Replace(r.path(name), []byte(read(t, r.path(name))), 0o644))
	}
	for _, name := range []string{"README.md", "default.tfplan"} {
		r.write(name, "new")
	}
	r.setenv("CI_JOB_ID=2")
	r.initRoot("a") // which links to the same files
	require.True(t, r.skips())

	for name, isIdle := range map[string]bool{"HEAD_COMMIT": true, "AWS_PROFILE": false} {
		r.setenv(name + "=1")
		require.False(t, r.skips())
		r.setenv(name + "=2")
		require.Equal(t, isIdle, r.skips(), name)
	}
	require.NotRegexp(t, "hunter2|HEAD_COMMIT", read(t, r.path(".terraform/.procsafe-last-init")))
}

func TestWhatIsComputedFromAFileIsNeverSkipped(t *testing.T) {
	for name, config := range map[string]string{
		"child/main.tf": `module "far" { source = local.it }`,
		"providers.tf":  `provider "a" { for_each = local.it }`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRepeater(t)
			r.write(name, config)
			require.Equal(t, []bool{false, true}, []bool{r.skips(), r.skips()})
			r.write(filepath.Join(filepath.Dir(name), "locals.tf"), `locals { it = file("it.txt") }`)
			require.Equal(t, []bool{false, false}, []bool{r.skips(), r.skips()})
		})
	}
}

func TestALocalStateRunsTheInitIfItIsBrokenOrNeedsAProvider(t *testing.T) {
	const custom = `{"backend":{"type":"local","config":{"path":"own.json","workspace_dir":"all"}}}`
	naming := func(name string) string {
		return `{"version":4,"resources":[{"provider":"module.m.provider[\"example.com/test/` + name + `\"].alias"}]}`
	}
	for path, c := range map[string]struct{ backend, selected string }{
		"terraform.tfstate":                       {"{}", "default"},
		"terraform.tfstate.d/b/terraform.tfstate": {"{}", "b"},
		"own.json":                {custom, "default"},
		"all/b/terraform.tfstate": {custom, "b"},
	} {
		t.Run(path, func(t *testing.T) {
			r := newRepeater(t)
			r.write(".terraform/terraform.tfstate", c.backend)
			r.write(".terraform/environment", c.selected)
			r.write(path, "")
			require.Equal(t, []bool{false, true}, []bool{r.skips(), r.skips()})
			for _, bad := range []string{"{bad", naming("b"), `{"encrypted_data":""}`} {
				r.write(path, naming("a"))
				require.True(t, r.skips())
				r.write(path, bad)
				require.False(t, r.skips(), bad)
			}
			require.NoError(t, errors.Join(os.Remove(r.path(path)), os.RemoveAll(r.path("all")),
				os.RemoveAll(r.path("terraform.tfstate.d"))))
			require.Equal(t, c.selected == "default", r.skips())
		})
	}
}

func TestSomeInitsAreNeverSkipped(t *testing.T) {
	cases := map[string]func(*repeater){
		"a shim":                           func(r *repeater) { require.NoError(r.t, os.Truncate(r.opts.Tool, 100)) },
		"no tool":                          func(r *repeater) { r.opts.Tool = "" },
		"off":                              func(r *repeater) { r.opts.SkipUnchanged = false },
		"a lock file without the provider": func(r *repeater) { r.write(".terraform.lock.hcl", "") },
		"a lock file without its hash": func(r *repeater) {
			r.write(".terraform.lock.hcl", "provider \"example.com/test/a\" {\n  version = \"1.0.0\"\n}\n")
		},
		"a provider for the state alone": func(r *repeater) { r.write("main.tf", "") },
	}
	for _, option := range []string{
		"-upgrade", "-json", "-reconfigure", "-migrate-state", "-force-copy", "-from-module=./child", "-var-file=/dev/stdin", "-next-year",
	} {
		cases[option] = func(r *repeater) { r.ws.Args = append(r.ws.Args, option) }
	}
	for name, arrange := range cases {
		t.Run(name, func(t *testing.T) {
			r := newRepeater(t)
			arrange(r)
			require.Equal(t, []bool{false, false}, []bool{r.skips(), r.skips()})
		})
	}
}

func TestAChangeWhileTheToolRunsIsNotTakenForDone(t *testing.T) {
	for _, name := range []string{"new.tf", "child/main.tf", "backend.conf", ".terraform/environment", ".terraform/modules/far/main.tf"} {
		t.Run(name, func(t *testing.T) {
			r := newRepeater(t)
			r.setenv("TF_LOG=off")
			r.write("terraform.tfstate.d/# edited/terraform.tfstate", "") // so that it can be selected
			r.during = func() error { return os.WriteFile(r.path(name), []byte("# edited"), 0o644) }
			require.Equal(t, []bool{false, false, true}, []bool{r.skips(), r.skips(), r.skips()})
		})
	}
}
