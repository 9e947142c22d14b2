package statemodel

import (
	"fmt"
	"maps"
	"slices"

	"github.com/procsafe/procsafe/e2e/internal/storykit"
)

// A story is a tool, a backend and what happens there. Its text is one line:
//
//	tofu http apart; queue a; hold plain -localhost; cancel a; plan a -auto
//
// Each step is a verb, a runner and flags. A step with nothing to act on does nothing.
type story struct {
	tool, backend string
	storykit.Plot
}

// apart is the option that runs each short command in a PID namespace of its own. It cannot see the holder of a lock,
// who has its user@host all the same.
const apart = "apart"

// thrown is the option that gives each command a new, empty PROCSAFE_DIR, and all of them one store.
const thrown = "thrown"

// Runners a and b have a PROCSAFE_DIR each. The third uses the bare tool.
const plain = "plain"

var runners = []string{"a", "b", plain}

// The flags that say where a step works.
const (
	secondState = "-second"    // on the story's other address
	prodByEnv   = "-prod"      // in the workspace prod, by TF_WORKSPACE
	prodByFile  = "-selected"  // in the workspace prod, as after "workspace select"
	dataDir     = "-data"      // with a TF_DATA_DIR for that address
	localhost   = "-localhost" // with that name for 127.0.0.1
	sharedDir   = "-shared"    // in the checkout that all runners use, not the runner's own
)

// The flags that say how.
const (
	auto      = "-auto"      // with PROCSAFE_FORCE_UNLOCK=auto
	old       = "-old"       // through the earlier release, if the test was given one
	applying  = "-apply"     // hold: an apply, not a plan
	brief     = "-brief"     // queue: with a short -lock-timeout
	unsaved   = "-unsaved"   // the backend refuses to save
	leader    = "-leader"    // kill: only the process that the runner started
	moved     = "-moved"     // checkout: at another path
	newShell  = "-new-shell" // lines are pasted into a shell that has none of the job's variables
	setAside  = "-set-aside" // the person would rather set a state aside than push it
	overwrite = "-overwrite" // the person confirms a refused push, and so accepts the loss
	raced     = "-raced"     // a colleague applies just as a pasted push asks for the lock
)

// The flags for stories with a store. store_test.go has the faults of single requests.
const (
	down   = "-down"   // the store refuses every request
	ahead  = "-ahead"  // hold: the runner's clock is an hour ahead
	behind = "-behind" // or behind
)

var flags = append([]string{
	secondState, prodByEnv, prodByFile, dataDir, localhost, sharedDir,
	auto, old, applying, brief, unsaved, leader, moved, newShell, setAside, overwrite, raced,
	down, ahead, behind,
}, faultFlags()...)

var verbs = map[string]func(*world, job){
	"plan":     (*world).plan,
	"apply":    (*world).apply,    // creates one more resource
	"hold":     (*world).hold,     // starts a run, and pauses it while it has the lock
	"queue":    (*world).queue,    // starts a plan that will wait for the lock, and pauses it as it first asks
	"finish":   (*world).finish,   // lets the runner's oldest paused run go on
	"cancel":   (*world).cancel,   // sends it SIGINT
	"kill":     (*world).kill,     // sends all its processes SIGKILL
	"freeze":   (*world).freeze,   // sends them SIGSTOP, until the run is to end
	"cut":      (*world).cut,      // has the store refuse it from now on
	"checkout": (*world).checkout, // deletes the directory and makes a new one
	"status":   (*world).status,   // a person follows what "procsafe status" prints
	"again":    (*world).again,    // a person pastes the last remedy once more, from the shell's history
	"recover":  (*world).recover,  // all runs end, and a person follows what a plan prints until it runs
}

// A job is a step without its verb.
type job struct {
	runner string
	flags  []string
}

func (j job) has(flag string) bool { return slices.Contains(j.flags, flag) }

func (j job) without(flags ...string) job {
	j.flags = slices.DeleteFunc(slices.Clone(j.flags), func(flag string) bool { return slices.Contains(flags, flag) })
	return j
}

func (s story) String() string { return s.Text(s.tool, s.backend) }

func (s story) With(plot storykit.Plot) story {
	s.Plot = plot
	return s
}

func parseStory(text string) (story, error) {
	setting, plot, err := storykit.Parse(text, 2)
	if err != nil {
		return story{}, err
	}
	if tools[setting[0]].String() == "" || backends[setting[1]] == nil || !allIn(plot.Options, apart, thrown) {
		return story{}, fmt.Errorf("a story begins with a tool, one of %v and perhaps %q, not %q",
			slices.Sorted(maps.Keys(backends)), []string{apart, thrown}, slices.Concat(setting, plot.Options))
	}
	for _, words := range plot.Steps {
		if len(words) < 2 || verbs[words[0]] == nil || !allIn(words[1:2], runners...) || !allIn(words[2:], flags...) {
			return story{}, fmt.Errorf("%q is not one of %v, one of %v and any of %v",
				words, slices.Sorted(maps.Keys(verbs)), runners, flags)
		}
	}
	return story{setting[0], setting[1], plot}, nil
}

func allIn(words []string, known ...string) bool {
	return !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(known, word) })
}
