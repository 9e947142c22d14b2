package cachedirtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/testkit"
)

// shown runs an init that may prompt, and returns its stdout too.
func (w *world) shown(dir, stdin string, args ...string) (string, cachedir.Report, error) {
	var stdout bytes.Buffer
	input := strings.NewReader(stdin)
	report, err := w.cache.Init(w.t.Context(), func() *exec.Cmd {
		cmd := w.rig.Command(dir, append([]string{"init"}, args...)...)
		if cmd.Stdout = &stdout; stdin != "" {
			cmd.Stdin = input
		}
		return cmd
	})
	return stdout.String(), report, err
}

func (w *world) hasJSON() bool { return w.rig.Tool != testkit.Terraform15.Path(w.t) }

var aboutSource = regexp.MustCompile("Install|shared cache|previously-installed|signed by their developers")

// records returns those of -json output, but for the ones that say where a package came from.
func records(t *testing.T, output string) (found []string) {
	for line := range strings.Lines(output) {
		var record struct {
			Level   string `json:"@level"`
			Message string `json:"@message"`
		}
		require.NoError(t, json.Unmarshal([]byte(line), &record), line)
		if !aboutSource.MatchString(record.Message) {
			found = append(found, record.Level+" "+record.Message)
		}
	}
	return found
}

func (w *world) plainRecords(lock, config string) []string {
	output, _ := w.rig.Command(w.root(lock, config), "init", "-json").Output()
	return records(w.t, string(output))
}

func moduleAt(source string) string { return fmt.Sprintf("module \"m\" {\n  source = %q\n}\n", source) }

func TestAWithdrawnReleaseFailsAtOnce(t *testing.T) {
	forEachTool(t, []registry.Package{alpha, alpha2}, func(t *testing.T, w *world) {
		lock, config := w.fullEntry(alpha), tfrig.Uses(anyVersion(alpha))
		w.init(w.root(lock, config))
		w.reg.Withdraw(alpha)
		report, err := w.tryInit(t.Context(), w.root(lock, config))
		require.ErrorContains(t, err, "no provider release fits", outputOf(err))
		require.Equal(t, cachedir.Report{Attempts: 1}, report)
	})
}

func TestOfflineChoosesNoVersion(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha, alpha2)
	module := w.root("", tfrig.Uses(alpha))
	w.init(w.root("", moduleAt(module)))
	require.NoError(t, tfrig.WriteRoot(module, tfrig.Uses(anyVersion(alpha))))
	w.reg.SetFaults(func(registry.Request) registry.Fault { return registry.Fault{Status: 503} })
	w.open(cachedir.Options{Retry: execx.Retry{Attempts: 1}})
	dir := w.root("", moduleAt(module))
	_, err := w.tryInit(t.Context(), dir)
	require.ErrorContains(t, err, "a server is unavailable")
	require.NoFileExists(t, filepath.Join(dir, lockName))
}

func TestARepublishedReleaseIsNotReplayed(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	config := tfrig.Uses(alpha)
	w.init(w.root("", config))
	oldZips := entry(alpha, w.zipHashes(alpha)...)
	// What a new remote module needs is known only once the tool has run.
	for i, root := range []string{config, moduleAt(w.root("", config))} {
		require.NoError(t, w.reg.Republish(alpha))
		want, dir := w.plain("", root), w.root("", root)
		output, report, err := w.shown(dir, "", "-json")
		require.NoError(t, err)
		require.Equal(t, cachedir.Report{Attempts: i + 1, Downloaded: []string{alpha.String()}}, report)
		require.Equal(t, want, lockOf(t, dir))
		require.Equal(t, 1, strings.Count(output, "successfully initialized"))
	}
	_, err := w.tryInit(t.Context(), w.root(oldZips, config))
	require.ErrorContains(t, err, "does not match its checksums")
	require.Equal(t, []string{alpha.String()}, w.init(w.root("", config)).Reused)
}

func TestARegistryWithCredentialsIsLeftToTheTool(t *testing.T) {
	w := newWorld(t, testkit.Terraform, alpha)
	require.NoError(t, w.rig.Configure(fmt.Sprintf("credentials %q {\n  token = \"t\"\n}\n", registry.Host)))
	for _, lock := range []string{"", "", w.fullEntry(alpha)} {
		w.init(w.root(lock, tfrig.Uses(alpha)))
	}
	require.Equal(t, 2, w.reg.Downloads())
}

func TestAWarmInitSaysWhatAPlainOneSays(t *testing.T) {
	config := tfrig.Uses(anyVersion(alpha))
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		// The cache has not seen what a download adds to this lock file.
		onlyH1 := entry(alpha, w.reg.Archive(alpha, registry.Native).H1)
		w.init(w.root(w.fullEntry(alpha), config))
		dir := w.root(onlyH1, config)
		w.init(dir)
		require.Equal(t, w.plain(onlyH1, config), lockOf(t, dir))

		w.init(w.root("", config))
		for _, style := range []string{"-input=true", "-no-color"} {
			output, report, err := w.shown(w.root("", config), "", style)
			require.NoError(t, err)
			require.Len(t, report.Reused, 1)
			require.NotRegexp(t, "Warning|╷|╵|platform", output)
			require.Contains(t, output, "successfully initialized")
		}
		if w.hasJSON() {
			output, report, err := w.shown(w.root("", config), "", "-json")
			require.NoError(t, err)
			require.Len(t, report.Reused, 1)
			require.Equal(t, w.plainRecords("", config), records(t, output))
		}
	})
}

func TestAReaderOfJSONSeesOneAttempt(t *testing.T) {
	t.Parallel()
	config := tfrig.Uses(alpha)
	for _, tool := range testkit.Sample(t, "", testkit.Terraform, testkit.Tofu) {
		t.Run(tool.String(), func(t *testing.T) {
			w := newWorld(t, tool, alpha)
			lock := w.fullEntry(alpha)
			requireSame := func(want []string, lock string, attempts int) {
				t.Helper()
				output, report, _ := w.shown(w.root(lock, config), "", "-json")
				require.Equal(t, attempts, report.Attempts)
				require.Equal(t, want, records(t, output))
			}
			success, lockedSuccess := w.plainRecords("", config), w.plainRecords(lock, config)
			w.failFirst(registry.Download, registry.Fault{Drop: true})
			requireSame(success, "", 2)

			w.reg.SetFaults(func(registry.Request) registry.Fault { return registry.Fault{Status: 503} })
			w.open(cachedir.Options{Retry: execx.Retry{Attempts: 2}})
			requireSame(w.plainRecords("", config), "", 2)
			requireSame(lockedSuccess, lock, 3)
		})
	}
}

func TestAUsedUpInputIsNotReadAgain(t *testing.T) {
	const backend = "terraform {\n  backend \"http\" {}\n}\n"
	w := newWorld(t, testkit.Tofu, alpha)
	_, _, err := w.shown(w.root("", backend), "")
	require.ErrorContains(t, err, "after 1 attempt: an input is missing", outputOf(err))

	w.reg.SetFaults(func(registry.Request) registry.Fault { return registry.Fault{Status: 503} })
	local := w.root("", strings.Replace(backend, "http", "local", 1), tfrig.Uses(alpha))
	_, _, err = w.shown(local, `path = "a"`, "-backend-config=/dev/stdin")
	require.ErrorContains(t, err, "after 1 attempt: a server is unavailable")

	w.rig.Env = append(w.rig.Env, "TF_HTTP_RETRY_MAX=0")
	_, _, err = w.shown(w.root("", backend), w.reg.URL()+"/v1/providers/test/alpha/versions\n")
	require.ErrorContains(t, err, "after 1 attempt: a server is unavailable", outputOf(err))
}

func TestARetryOfFromModule(t *testing.T) {
	forEachTool(t, []registry.Package{alpha}, func(t *testing.T, w *world) {
		config, dir := tfrig.Uses(alpha), t.TempDir()
		want := w.plain("", config)
		var dropped atomic.Bool
		w.reg.SetFaults(func(req registry.Request) registry.Fault {
			drop := req.Step == registry.Download && !dropped.Swap(true)
			if drop {
				_ = os.WriteFile(filepath.Join(dir, "notes.txt"), []byte("mine"), 0o644) // read below
			}
			return registry.Fault{Drop: drop}
		})
		require.Equal(t, 2, w.init(dir, "-from-module="+w.root("", config)).Attempts)
		require.Equal(t, want, lockOf(t, dir))
		require.Equal(t, "mine", read(t, filepath.Join(dir, "notes.txt")))
		w.plan(dir)
	})
}
