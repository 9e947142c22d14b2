package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	runnerCount   = 4
	cloneCount    = 2 // a root has one state, whichever clone plans it
	rootCount     = 4
	revisionCount = 4
)

// providers[i] is root i's own, and the last is used by all roots.
var providers = []registry.Package{
	{Name: "a", Version: "1.0.0"}, {Name: "b", Version: "1.0.0"},
	{Name: "c", Version: "1.0.0"}, {Name: "d", Version: "1.0.0"},
	{Name: "common", Version: "1.0.0"},
}

// A layout names the places below the directory that all runners share.
type layout string

func (l layout) path(parts ...string) string {
	return filepath.Join(string(l), filepath.Join(parts...))
}
func (l layout) tool() string           { return l.path("bin", "terraform") }
func (l layout) worker() string         { return l.path("bin", "soak") }
func (l layout) data() string           { return l.path("data") }
func (l layout) cache() string          { return l.path("data", "cache") }
func (l layout) clone(i int) string     { return l.path("data", fmt.Sprint("clone", i)) }
func (l layout) stolenGitLocks() string { return l.path("stolen-git-locks") }

func rootName(i int) string { return fmt.Sprint("root", i) }

// A world is the servers and the directory of one soak.
type world struct {
	layout
	*tfrig.Lab
	witness  *stateWitness
	env      []string
	orders   orders // for every runner, less its seed
	tally    *tally
	peakDisk int64
}

func newWorld(d design, seed uint64) (_ *world, err error) {
	lab, err := tfrig.StartLab(testkit.Terraform, providers...)
	if err != nil {
		return nil, err
	}
	w := &world{Lab: lab, orders: orders{Design: d, Seed: seed}}
	defer func() {
		if err != nil {
			w.close(false)
		}
	}()
	w.Registry.SetBandwidth(50e6)
	if w.witness, err = watchStateLocks(w.Backend); err != nil {
		return nil, err
	}
	w.layout = layout(w.Rig.Dir)
	w.orders.Dir = w.layout
	if w.tally, err = newTally(w.path("runners.log")); err != nil {
		return nil, err
	}

	// Copies, because the checkout may be out of the runners' user's reach.
	self, err := os.Executable()
	if err := errors.Join(err, install(self, w.worker()), install(w.Rig.Tool, w.tool()), w.makeOrigin()); err != nil {
		return nil, err
	}
	return w, w.handOver()
}

func install(from, to string) error {
	program, err := os.ReadFile(from)
	return errors.Join(err, os.MkdirAll(filepath.Dir(to), 0o755), os.WriteFile(to, program, 0o755))
}

// makeOrigin makes revisions that differ in many files, but in no Terraform
// file: one runner plans in a clone while another syncs it.
func (w *world) makeOrigin() error {
	origin, err := gitrig.New(w.Rig.Dir)
	if err != nil {
		return err
	}
	w.env, w.orders.URL = origin.Env(w.Rig.Env), origin.URL
	files := map[string]string{}
	for i := range rootCount {
		files[rootName(i)+"/main.tf"] = tfrig.Uses(providers[i], providers[rootCount]) +
			tfrig.Pause(providers[i], "sleep 0.3") + w.witness.hcl(rootName(i))
	}
	for revision := range revisionCount {
		for i := range 200 {
			files[fmt.Sprintf("z/%d/%d.txt", i%10, i)] = strings.Repeat(fmt.Sprintln(revision, i), 100)
		}
		commit, err := origin.Commit(files)
		if err != nil {
			return err
		}
		w.orders.Revisions = append(w.orders.Revisions, commit)
	}
	return origin.OnCheckout(gitLockWitness("sleep 0.1", w.stolenGitLocks()))
}

// handOver gives the directory to the runners' user.
func (w *world) handOver() error {
	if os.Geteuid() != 0 {
		return nil
	}
	return filepath.WalkDir(w.Rig.Dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, console.Nobody, console.Nobody))
	})
}

// marker is in the environment of everything that a runner starts.
func (w *world) marker() string { return "HOME=" + w.Rig.Dir }

func (w *world) close(keep bool) {
	if w.tally != nil {
		w.tally.close()
	}
	if w.witness != nil {
		w.witness.Close()
	}
	if keep {
		w.StopServers()
		fmt.Println("kept", w.Rig.Dir)
	} else {
		w.Close()
	}
}
