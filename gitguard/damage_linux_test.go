package gitguard

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

var campaignWhole = flag.Bool("campaign.whole", false, "run all of the damage and network campaigns, not a sample")

type damage struct {
	name  string
	apply func(r *rig, path string)
}

var damages = []damage{
	{"emptied", func(r *rig, path string) { r.write(path, "") }},
	{"cut", func(r *rig, path string) { content := r.read(path); r.write(path, content[:len(content)/2]) }},
	{"zeroed", func(r *rig, path string) { r.write(path, strings.Repeat("\x00", len(r.read(path)))) }},
	{"deleted", func(r *rig, path string) { require.NoError(r.t, os.Remove(path)) }},
}

// agedCheckout makes one with packs, loose objects, packed refs, a shallow file,
// a commit graph and a submodule. The remote is one commit ahead in both.
func (r *rig) agedCheckout() Source {
	src := r.source()
	src.Submodules, src.Depth = true, 3
	text := func(n int) string { return strings.Repeat("resource\n", 300) + fmt.Sprintln(n) }
	advance := func(n int) {
		r.commit(r.root+"/lib", "m.tf", text(n), "same", "1")
		r.run(r.origin+"/lib", "pull", "-q")
		r.commit(r.origin, "main.tf", text(n), fmt.Sprint("only", n), "1", fmt.Sprint("only", n-1), "", "dir/same", "1")
	}
	r.commit(r.root + "/lib")
	r.commit(r.origin)
	r.addSubmodule(r.origin, r.root+"/lib", "lib")
	for n := range 4 {
		advance(n)
	}
	r.run(r.origin, "tag", "-am", "v1", "v1")
	r.sync(src)
	for _, dir := range []string{r.dir, r.dir + "/lib"} {
		r.run(dir, "gc", "-q")
	}
	r.run(r.origin, "commit-graph", "write", "--reachable") // git writes none in a shallow repository
	r.write(r.dir+"/.git/objects/info/commit-graph", r.read(r.origin+"/.git/objects/info/commit-graph"))
	advance(4)
	r.sync(src)
	advance(5)
	r.write(r.dir+"/plan", "mine")
	return src
}

func TestDamageCampaign(t *testing.T) {
	testkit.SkipInSample(t)
	t.Parallel()
	for _, tool := range []testkit.Tool{testkit.GitOldest, testkit.GitNew} {
		t.Run(tool.String(), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, tool)
			src, pristine := r.agedCheckout(), r.root+"/pristine"
			require.NoError(t, os.Rename(r.dir, pristine))
			random, outcomes := rand.New(rand.NewPCG(*campaignSeed, 0)), map[string]int{}
			require.NoError(t, fs.WalkDir(os.DirFS(pristine), ".git", func(name string, entry fs.DirEntry, err error) error {
				for _, damage := range damages {
					for mode, src := range []Source{src, discarding(src), forced(src)} {
						if err == nil && !entry.IsDir() && (*campaignWhole || random.IntN(50) == 0) {
							copyTree(t, pristine, r.dir)
							damage.apply(r, filepath.Join(r.dir, name))
							outcomes[[]string{"unforced", "Discard", "Force"}[mode]+": "+r.syncDamaged(src, name+" "+damage.name)]++
						}
					}
				}
				return err
			}))
			t.Log(outcomes)
		})
	}
}

func (r *rig) syncDamaged(src Source, what string) (outcome string) {
	r.logs = &logBuffer{}
	commit, err := r.open(Options{}).Sync(r.t.Context(), src)
	what = fmt.Sprintf("%s, force %v, discard %v\n%s%s", what, src.Force, src.Discard, stderrOf(err), r.logs.events())
	if err != nil && !src.Force && !src.Discard {
		assert.ErrorContains(r.t, err, "Source.Force", what)
		assert.FileExists(r.t, r.dir+"/plan", what)
		return "refused"
	}
	want := r.files(r.origin)
	if !src.Force {
		want["plan"] = "mine"
	}
	if !assert.NoError(r.t, err, what) || !assert.Equal(r.t, r.run(r.origin, "rev-parse", "HEAD"), commit, what) ||
		!assert.True(r.t, maps.Equal(want, r.files(r.dir)), "wrong files: "+what) {
		return "FAILED"
	}
	if strings.Contains(r.logs.String(), "rebuilt the repository") {
		return "rebuilt"
	}
	return "right"
}

func TestARebuildKeepsTheLeaseAndTheNewestDamagedCopy(t *testing.T) {
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1")
		r.sync(r.source())
		r.script(r.dir+"/.git/hooks/post-checkout", "true")
		lease, err := os.Stat(r.dir + "/.git/" + leaseName)
		require.NoError(t, err)
		for _, junk := range []string{"\x00\x00", "[broken"} {
			r.write(r.dir+"/.git/config", junk)
			err := r.fails(r.source())
			require.ErrorContains(t, err, "the repository is damaged: set Source.Discard or Source.Force")
			require.Contains(t, stderrOf(err), "bad config")
			r.syncTo(forced(r.source()), r.commit(r.origin, "a", junk))
			require.Equal(t, junk, r.read(r.dir+"/.git/procsafe.damaged/config"))
		}
		after, err := os.Stat(r.dir + "/.git/" + leaseName)
		require.NoError(t, err)
		require.True(t, os.SameFile(lease, after))
		require.FileExists(t, r.dir+"/.git/hooks/post-checkout")
	})
}

func TestAnOutageCostsNoLocalCopy(t *testing.T) {
	testkit.Slow(t)
	eachGit(t, func(t *testing.T, r *rig) {
		r.commit(r.origin, "a", "1")
		s := r.serve()
		src := forced(Source{URL: s.url})
		r.sync(src)
		r.run(r.dir, "branch", "local")
		r.commitBallast()
		garbage := func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
			fmt.Fprint(w, "words that no table has")
		}
		for _, damaged := range []bool{false, true} {
			if damaged {
				r.write(r.dir+"/.git/packed-refs", "cut")
			}
			for _, fault := range []func(http.ResponseWriter, *http.Request, http.Handler){answer(503), answer(401), garbage, halfway(packSize, func(*http.Request) {})} {
				s.failing(99, fault)
				var failed *Error
				require.True(t, errors.As(r.fails(src), &failed))
				require.FileExists(t, r.dir+"/.git/refs/heads/local")
				require.Equal(t, "1", r.read(r.dir+"/a"))
			}
		}
		require.NoDirExists(t, r.dir+"/.git/procsafe.damaged")
	})
}
