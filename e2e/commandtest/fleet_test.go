package commandtest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/e2e/internal/s3test"
	"github.com/procsafe/procsafe/e2e/internal/storykit"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	fleetRoots = flag.Int("roots", 4, "root modules in TestFleet")
	fleetStore = flag.Bool("store", false, "in TestFleet, give every job a new empty PROCSAFE_DIR, and all one store")
	seed       = flag.Uint64("seed", 1, "for the moments of kills")
)

// Each way of installing serves half of the roots.
func install(t *testing.T) []string {
	_, _, env := gobuild.Publish(t)
	fromGit, fromZip := t.TempDir(), t.TempDir()
	const command = gobuild.Module + "/cmd/procsafe@"
	gobuild.Run(t, fromGit, append(env, "GOBIN="+fromGit), "go", "install", command+"main")
	// That has left the module's zip in a cache, which can serve as a proxy.
	built := gobuild.Run(t, fromGit, env, "go", "env", "GOMODCACHE") + "/cache/download"
	version := strings.Fields(gobuild.Run(t, fromGit, nil, fromGit+"/procsafe", "version"))[1]
	gobuild.Run(t, fromZip, append(env, "GOBIN="+fromZip, "GOPRIVATE=", "GONOPROXY=", "GOPROXY=file://"+built, "GOMODCACHE="+t.TempDir()), "go", "install", command+version)
	return []string{fromGit + "/procsafe", fromZip + "/procsafe"}
}

// A fleet is roots on MinIO, whose runs are killed.
type fleet struct {
	*site
	minio *s3test.Server
	store string // its directory, or ""
	tally *storykit.Tally
	kills atomic.Int32
}

// TestFleet takes each root through init, plan and apply.
func TestFleet(t *testing.T) {
	testkit.SkipInSample(t)
	t.Parallel()
	programs := fleetPrograms(t)
	f := &fleet{site: siteWith(t, testkit.Terraform, programs[0]), minio: s3test.ForTest(t), tally: storykit.NewTally(t)}
	f.rig.Env = append(append(f.rig.Env, s3test.Env()...), "PROCSAFE_FORCE_UNLOCK=auto", "PROCSAFE_ALLOW_RACY=1")
	commands := []string{"init -input=false", "plan -input=false", "apply -auto-approve"}
	if *fleetStore {
		f.store = t.TempDir()
		f.rig.Env = append(f.rig.Env, "PROCSAFE_STORE=file://"+f.store, "PROCSAFE_SILENCE=4s")
		commands = append(commands, "plan -input=false", "plan -input=false") // these cannot write the state
	}
	var running sync.WaitGroup
	slots := make(chan struct{}, 8)
	for n := range *fleetRoots {
		r := &fleetRoot{
			fleet: f, dir: t.TempDir(), key: fmt.Sprint("root", n), standIn: programs[n%len(programs)] + " terraform ",
			random: rand.New(rand.NewPCG(*seed, uint64(n))),
		}
		require.NoError(t, tfrig.WriteRoot(r.dir, s3test.HCL(f.minio.URL, r.key), tfrig.Uses(provider)))
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			for _, args := range commands {
				r.killAndHeal(args)
			}
			out, err := r.job(r.standIn + "plan -detailed-exitcode").CombinedOutput()
			assert.NoError(t, err, string(out))
		})
	}
	running.Wait()
	require.Positive(t, f.kills.Load())
	require.Contains(t, f.run("/", "procsafe status", 0), "No lock is known to be in the way")
	t.Logf("%d roots, %d kills, %d provider downloads", *fleetRoots, f.kills.Load(), f.reg.Downloads())
}

// fleetPrograms spares the campaign with a store the two installs, which the other covers.
func fleetPrograms(t *testing.T) []string {
	if !*fleetStore {
		return install(t)
	}
	return []string{gobuild.Procsafe(t)}
}

type fleetRoot struct {
	*fleet
	dir, key, standIn string
	random            *rand.Rand
	isApplied         bool
}

func (r *fleetRoot) job(line string) *exec.Cmd {
	cmd := r.sh(r.dir, line)
	if r.store != "" {
		cmd.Env = append(cmd.Env, "PROCSAFE_DIR="+r.TempDir())
	}
	return cmd
}

func (r *fleetRoot) isLocked() bool {
	holder, _ := r.minio.Holder(r.key) // the next command would fail too
	return holder != ""
}

// storeShows reports whether one of the root's runs has that text in its record.
func (r *fleetRoot) storeShows(text string) bool {
	files, _ := filepath.Glob(r.store + "/open/runs/[0-9a-f]*") // the pattern is valid
	return r.store != "" && slices.ContainsFunc(files, func(file string) bool {
		record, _ := os.ReadFile(file) // it may have just gone
		return strings.Contains(string(record), "/"+r.key+" ") && strings.Contains(string(record), text)
	})
}

const boundRecord, createdRecord = `"bound":true`, `"stage":"finished"`

// moment returns when to kill: at any time, once the state is locked, or once the store knows of the run's work.
func (r *fleetRoot) moment() (hasCome func() bool) {
	deadline := time.Now().Add(time.Duration(r.random.Int64N(int64(1500 * time.Millisecond))))
	moments := []func() bool{r.isLocked, func() bool { return time.Now().After(deadline) }}
	if r.store != "" {
		moments = append(moments, func() bool { return r.storeShows(boundRecord) || r.storeShows(createdRecord) })
	}
	return moments[r.random.IntN(len(moments))]
}

// kill reports whether the run lasted until its moment.
func (r *fleetRoot) kill(args string) bool {
	cmd, ended, marker := r.job("exec "+r.standIn+args), make(chan struct{}), "FLEET_RUN="+r.dir
	cmd.Env = append(cmd.Env, marker)
	assert.NoError(r, cmd.Start())
	go func() { _ = cmd.Wait(); close(ended) }()
	for hasCome := r.moment(); !hasCome(); {
		select {
		case <-ended:
			return false
		case <-time.After(10 * time.Millisecond):
		}
	}
	testkit.KillMarked(marker)
	r.kills.Add(1)
	<-ended
	return true
}

// needsAPerson are the only reasons for which a command may be refused. The first that fits counts.
var needsAPerson = regexp.MustCompile("created resources that the state lacks|an apply that did not finish|" +
	"was not seen to get the lock|made no promise|the state is new|no run in the journal fits")

// killAndHeal runs the command again after a kill, and then what it prints, until it succeeds.
func (r *fleetRoot) killAndHeal(args string) {
	wasKilled, command := r.kill(args), strings.Fields(args)[0]
	mustHeal := r.isApplied && r.storeShows(boundRecord)
	outcome := "needed nothing"
	for round := 0; ; round++ {
		output, err := r.job(r.standIn + args).CombinedOutput()
		if err == nil {
			if strings.Contains(string(output), "released state lock") {
				outcome = "lock released unasked"
			}
			break
		}
		const mostRounds = 2 // one for the lock, and one for the resources
		why := needsAPerson.FindString(string(output))
		if !assert.True(r, why != "" && !mustHeal && round < mostRounds, string(output)) {
			return
		}
		outcome = "healed by the printed commands: " + why
		line := lastLine(string(output))
		if strings.Contains(string(output), " -imports") {
			line = r.way(string(output), " -imports")
		}
		output, err = r.job(line).CombinedOutput()
		assert.NoError(r, err, string(output))
	}
	if command == "plan" && !r.isApplied {
		command = "plan of a new state"
	}
	if r.isApplied = r.isApplied || command == "apply"; wasKilled {
		r.tally.Add("killed "+command+", "+outcome, 1)
	}
}
