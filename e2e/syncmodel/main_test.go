//go:build linux

// Package syncmodel plays generated stories of a remote that changes, a person who works in a checkout, and a runner
// whose Syncs are sometimes killed. It judges each Sync from outside, by the invariants of invariants_test.go.
//
// Start at story_test.go for what a story says, generate_test.go for which are told, and ledger_test.go for what the
// person is owed.
package syncmodel

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/storykit"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	campaign = storykit.NewFlags(8) // each of 10 Syncs
	source   = flag.String("source", testkit.RepoRoot(), "the absolute path of the procsafe source whose gitguard to test")
)

func TestMain(m *testing.M) { testkit.Main(m, testkit.Helpers{"submit": submit}) }

// A stage is what all stories share.
type stage struct {
	dir, driver string
	libraries   map[string][]entry
	tally       *storykit.Tally
}

func newStage(t *testing.T) *stage {
	st := &stage{driver: filepath.Join(t.TempDir(), "driver"), tally: storykit.NewTally(t)}

	// A file that is named on the command line takes its imports from the working directory's module.
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", st.driver,
		filepath.Join(testkit.RepoRoot(), "e2e/syncmodel/driver/main.go"))
	build.Dir = *source
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)

	// Sync flushes what it writes, which costs nothing in memory.
	if st.dir, err = os.MkdirTemp("/dev/shm", "syncmodel"); err != nil {
		st.dir = t.TempDir()
	}
	t.Cleanup(func() { assert.NoError(t, os.RemoveAll(st.dir)) })
	home := filepath.Join(st.dir, "libraries")
	st.libraries = newLibraries(newShell(t, home, story{git: "2.39"}), home)
	return st
}

// Generated stories have found these faults in an earlier release. The quick slice alone would miss most.
var foundStories = map[string]string{
	"overwritten in a cone": "2.56; push main; sync main; write app/main.tf; push main -exec:app/main.tf; " +
		"sync main -sparse:app",
	"shortened after a reset": "2.56; push main -file:envs/main.tf; push pr; sync pr; push main -file:envs/main.tf; " +
		"sync main -after:2; reset envs/main.tf; write envs/main.tf -shorten; sync pr",
	"submodule without files": "2.56; push pr -sub:vpc; sync pr -submodules; push main; sync main; write vpc/tfplan; " +
		"sync pr -submodules",
	"staged below a file": "2.56; push main -file:app; sync main; push main -rm:app/a+b; write app/a+b/inner/main.tf -replace -stage; sync main",
	"file in place of an emptied directory": "2.39; push main -file:vpc/main.tf; sync main; push pr -link:vpc/main.tf; " +
		"sync pr -after:1 -alone; write vpc; sync main",
	"staged, and removed by a killed Force": "2.37; push main -exec:modules/main.tf; sync main; write modules/main.tf -stage; " +
		"tag main; sync v1 -force -after:7; sync v1",
	"staged by a stopped run, then edited": "2.56 init.defaultRefFormat=reftable transfer.fsckObjects=true core.splitIndex=true; " +
		"push main -exec:envs/prod -rm:envs/prod -file:envs/prod -eol:lf -eol:crlf; " +
		"push main -link:envs/prod/inner/main.tf -ignore -big:modules/vpc/tfplan; " +
		"sync main -discard -id -after:9 -cancel -depth:1; write envs/prod/inner/main.tf; push main -file:envs -big:envs/main.tf; " +
		"write envs/prod; sync main",
	"flagged, and replaced by a directory": "2.39; push main -file:app; sync main; push main -file:app/tfplan; flag app; " +
		"write app/main.tf -replace; sync main -discard",
	"unstaged by a killed run, then written": "2.56 init.defaultRefFormat=reftable; push main -file:vpc/main.tf; push pr -sub:vpc; " +
		"sync main; sync pr -after:25; write vpc/main.tf; sync main",
	"directory at a link outside the cone": "2.56; push main; push pr -link:envs/prod; sync main -merge:pr -sparse:app/a+b; " +
		"write envs/prod/terraform.tfstate; tag main; sync v1 -discard",
	"state at a dropped path outside the cone": "2.56; push main -file:envs/terraform.tfstate; sync main -sparse:modules; " +
		"push pr -rm:envs/terraform.tfstate; write envs/terraform.tfstate; sync pr -discard",
	"flagged before the first cone": "2.56; push main -file:vpc/main.tf; sync main; flag vpc/main.tf; write vpc/main.tf; sync main -sparse:vpc",
	"staged above what a killed run wrote": "2.37; push pr; push main -link:modules/vpc/tfplan; sync pr -sparse:envs/prod,envs/prod; " +
		"sync main -at:94 -sparse:envs/prod,envs/prod; write modules/vpc -stage; sync main -sparse:envs/prod,envs/prod",
	"staged in a submodule with no commit": "2.56; push pr -exec:modules/vpc/main.tf -sub:modules/vpc -sub:modules/vpc; push main; sync main; " +
		"write modules/vpc/inner/main.tf; sync pr -submodules; write modules/vpc/main.tf -stage; sync main",
	"state at a path that a stopped run dropped": "2.56 init.defaultRefFormat=reftable; push main -eol:crlf -file:app/a+b/terraform.tfstate; " +
		"sync main; push main -forced -big:modules/tfplan; sync main -after:23 -cancel -depth:2; write app/a+b/terraform.tfstate; sync main -discard",
	"file above what a killed Discard removed": "2.56; push main -file:app/inner/main.tf; sync main; write app/inner/main.tf; " +
		"sync main -discard -after:4; write app/inner; sync main",
	"submodule after Force": "2.56; push main -file:modules/tfplan; push pr -other-sub:modules; sync pr -submodules; sync main -force; " +
		"sync pr -submodules",
}

var model = storykit.Model[story]{
	Package: "syncmodel", Flags: campaign, Generate: generate, Parse: parseStory, Found: foundStories,
}

func TestStories(t *testing.T) {
	st := newStage(t)
	model.Tell(t, model.Stories(t), st.tally, st.play)
}

// spend tallies what a Sync has cost, which tells the cost of the model's own work too.
func (st *stage) spend(driver *os.ProcessState) {
	if driver != nil {
		st.tally.Add("ms of CPU inside Syncs", int((driver.UserTime() + driver.SystemTime()).Milliseconds()))
	}
}

func TestEveryStoryCanBeReplayedAndEveryFlagOccurs(t *testing.T) {
	seen := map[string]bool{}
	for _, s := range model.Replayable(t) {
		for _, step := range s.Steps {
			seen[step[0]] = true
			for _, word := range step[2:] {
				seen[step[0]+flagName(word)] = true
			}
		}
	}
	for name, verb := range verbs {
		for _, word := range append(strings.Fields(verb.flags), "") {
			assert.True(t, seen[name+word], "%s %s", name, word)
		}
	}
}
