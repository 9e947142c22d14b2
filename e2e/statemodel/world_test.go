package statemodel

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/s3test"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"

	"github.com/procsafe/procsafe/e2e/internal/storykit"
)

// A world is one playing of a story.
type world struct {
	*stage
	t       *testing.T
	story   story
	backend backend
	gateway *gateway
	store   *store // nil without the option thrown
	rig     *tfrig.Rig
	name    string // sets its states and processes apart from those of other worlds

	moves       map[string]int    // how often each checkout has changed its path
	initialised map[string]string // backend settings by data directory
	wanted      map[place][]string
	seen        map[place]sighting
	runs        int
	paused      []*run
	unsettled   map[debt]*run    // the run that failed to save
	unrecorded  map[string]place // the IDs that a state lacks, until a person has given them up
	visited     map[place]bool
	lastRemedy  string

	violation  *violation // the first; later steps are not played
	transcript strings.Builder
	events     []string
}

// A debt is a runner's failed save at a place, until a person has pushed a state or set one aside.
type debt struct {
	runner string
	place  place
}

// debtOf names no runner if there is a store, since all of them can then know.
func (r *run) debtOf() debt {
	if r.client != nil {
		return debt{place: r.place}
	}
	return debt{r.runner, r.place}
}

func (st *stage) play(t *testing.T, s story) (_ *storykit.Failure, events []string) {
	w := &world{
		stage: st, t: t, story: s, backend: st.backends[s.backend], name: strings.ToLower(rand.Text()[:8]),
		moves: map[string]int{}, initialised: map[string]string{}, wanted: map[place][]string{},
		seen: map[place]sighting{}, unsettled: map[debt]*run{}, visited: map[place]bool{},
		unrecorded: map[string]place{},
	}
	var err error
	w.rig, err = tfrig.New(tools[s.tool].Path(t), nil)
	w.must(err)
	defer w.rig.Close()
	w.gateway, err = newGateway(w.backend)
	w.must(err)
	defer w.gateway.Close()
	if s.Has(thrown) {
		w.store, err = newStore(w.path("store"))
		w.must(err)
		defer func() { events = append(events, w.store.close()...) }()
	}
	defer w.endAll()
	w.must(os.Mkdir(w.path("bin"), 0o755))
	w.must(os.Symlink(st.procsafe, w.path("bin", "procsafe")))

	w.note("stories on " + s.backend)
	for i, step := range s.Steps {
		fmt.Fprintf(&w.transcript, "== %s\n", step)
		if verbs[step[0]](w, job{step[1], step[2:]}); w.violation != nil {
			s.Steps = s.Steps[:i+1]
			report := fmt.Sprintf("%s\n%s", w.violation, &w.transcript)
			return &storykit.Failure{Plot: s.Plot, Kind: string(w.violation.broken), Report: report}, w.events
		}
	}
	if campaign.Replaying() {
		t.Log(w.transcript.String())
	}
	return nil, w.events
}

// must ends the test at a fault of the rig, which says nothing about procsafe.
func (w *world) must(err error) {
	w.t.Helper()
	require.NoError(w.t, err, "%s\n%s", w.story, &w.transcript)
}

func (w *world) note(event string) { w.events = append(w.events, event) }

func (w *world) violate(v *violation) {
	if w.violation == nil && v != nil && campaign.Heeds(v.String()) {
		w.violation = v
	}
}

// check looks at every place, and judges what has become of it. A loss that a person asked for is none.
func (w *world) check(lossAccepted bool) {
	for _, name := range []string{"-first", secondState} {
		for _, workspace := range []string{"default", "prod"} {
			p, liveLock := place{w.name + name, workspace}, ""
			state, lock, err := w.backend.look(p)
			w.must(err)
			now, err := sight(state, lock)
			w.must(err)
			for _, r := range w.paused {
				if r.place != p || r.lock == "" || r.hasLostLock {
					continue
				}
				if r.hasLostLock = now.lock != r.lock && r.mayLose(w.seen[p]); !r.hasLostLock {
					liveLock = cmp.Or(liveLock, r.lock)
				}
			}
			if lossAccepted {
				delete(w.seen, p)
			}
			w.violate(judge(p, w.seen[p], now, liveLock))
			w.seen[p] = now
		}
	}
}

func (w *world) path(names ...string) string {
	return filepath.Join(w.rig.Dir, filepath.Join(names...))
}

func (w *world) place(j job) place {
	p := place{w.name + "-first", "default"}
	if j.has(secondState) {
		p.name = w.name + secondState
	}
	if j.has(prodByEnv) || j.has(prodByFile) {
		p.workspace = "prod"
	}
	return p
}

func checkoutOf(j job) string {
	if j.has(sharedDir) {
		return "shared"
	}
	return j.runner
}

func (w *world) dir(j job) string {
	return w.path(fmt.Sprint("checkout-", checkoutOf(j), w.moves[checkoutOf(j)]))
}

func (w *world) dataDir(j job) string {
	if j.has(dataDir) {
		return ".data-" + w.place(j).name
	}
	return ".terraform"
}

// shell is what every shell has: the programs and the credentials.
func (w *world) shell() []string {
	// GOGC spares the tools a third of their start.
	return slices.Concat(w.rig.Env, s3test.Env(), []string{"GOGC=800", tfrig.FirstOnPath(w.path("bin"), w.rig.Env)})
}

// variables is what a job adds to the shell.
func (w *world) variables(j job) (env []string) {
	if j.runner != plain && w.store == nil {
		env = append(env, "PROCSAFE_DIR="+w.path("runner-"+j.runner))
	}
	if j.has(auto) {
		env = append(env, "PROCSAFE_FORCE_UNLOCK=auto", "PROCSAFE_ALLOW_RACY=1")
	}
	if j.has(dataDir) {
		env = append(env, "TF_DATA_DIR="+w.dataDir(j))
	}
	if j.has(prodByEnv) {
		env = append(env, "TF_WORKSPACE=prod")
	}
	return env
}

// configure writes the job's root module: all that anyone has tried to create at its place, and extra.
func (w *world) configure(j job, extra string) {
	names, err := json.Marshal(append([]string{}, w.wanted[w.place(j)]...))
	w.must(err)
	w.must(tfrig.WriteRoot(w.dir(j), "terraform {\n"+w.backend.block()+"\n}",
		fmt.Sprintf(`resource "terraform_data" "kept" { for_each = toset(%s) }`, names), extra))
}

// prepare points the job's directory at its place. It returns the init that failed to, or nil.
func (w *world) prepare(j job) *run {
	w.configure(j, "")
	w.visited[w.place(j)] = true
	endpoint := w.gateway.URL
	if j.has(localhost) {
		endpoint = strings.Replace(endpoint, "127.0.0.1", "localhost", 1)
	}
	settings, data := w.backend.settings(endpoint, w.place(j).name), filepath.Join(w.dir(j), w.dataDir(j))
	selection := filepath.Join(data, "environment")
	w.must(os.RemoveAll(selection))
	if w.initialised[data] != settings {
		w.must(os.WriteFile(filepath.Join(w.dir(j), "state.tfbackend"), []byte(settings), 0o644))
		// Init refuses a workspace that does not exist yet. The first plan or apply creates it.
		line := w.toolLine(j, "init", "-reconfigure", "-backend-config=state.tfbackend")
		init := w.complete(w.start(j.without(prodByEnv), true, line))
		if init.code != 0 {
			delete(w.initialised, data)
			w.note("inits that failed")
			return init
		}
		w.initialised[data] = settings
	}
	if j.has(prodByFile) {
		w.must(os.WriteFile(selection, []byte("prod"), 0o644))
	}
	return nil
}

// isOld keeps the earlier release from releasing locks, since its faults there are known.
func (w *world) isOld(j job) bool { return j.has(old) && !j.has(auto) && w.release != "" }

func (w *world) toolLine(j job, args ...string) []string {
	line := slices.Concat([]string{w.story.tool}, args, []string{"-input=false", "-no-color"})
	switch {
	case j.runner == plain:
		return append([]string{w.rig.Tool}, line[1:]...)
	case w.isOld(j):
		return append([]string{w.release}, line...)
	}
	return append([]string{w.procsafe}, line...)
}
