// Package canceltest cancels real applies as CI systems, supervisors and people
// do, with the plain tool and through procsafe, and looks at what is left.
//
// A cell of the matrix is a platform, a wrapper, a moment and a tool. Each is
// run twice, once in either world. verdict_test.go says what must hold.
package canceltest

import (
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/procsafe/procsafe/internal/testkit"
)

var (
	seed        = flag.Uint64("seed", 1, "chooses moments, tools and jitter")
	momentCount = flag.Int("moments", 0, "moments for each cell of TestCampaign; 6 is all, "+
		"and more repeat the race with the start")
	workers = flag.Int("workers", 6, "cells at a time; most of a cell's time is waiting")
)

func TestMain(m *testing.M) {
	// Under nohup or "&" these are ignored, which every job would inherit. A
	// signal that is caught has its default action in a child.
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	testkit.Main(m, testkit.Helpers{"host": host})
}

var tools = []testkit.Tool{testkit.Terraform, testkit.Tofu}

// A moment is where the job is when it is cancelled.
type moment string

const (
	beforeExec moment = "before-exec" // the script is in the step before the tool
	atStart    moment = "start"       // up to maxJitter after the exec
	locking    moment = "locking"     // the backend has granted the lock, but not yet said so
	planning   moment = "planning"    // a provider is reading a data source
	inFlight   moment = "in-flight"   // two resources are finished, and one is being created
	lastSave   moment = "last-save"   // all are finished, and the state is on its way
)

var otherMoments = []moment{beforeExec, atStart, locking, planning, lastSave}

// maxJitter spans the stand-in's start of the tool, and the tool's setting up
// of its signal handlers.
const maxJitter = 100 * time.Millisecond

type cell struct {
	platform *platform
	wrapper  *wrapper
	moment   moment
	tool     testkit.Tool
	round    int  // tells the repeats of a moment apart
	extra    bool // a sample leaves it out
}

func (c cell) String() string {
	name := fmt.Sprintf("%s/%s/%s/%s", c.platform.name, c.wrapper.name, c.moment, c.tool)
	if c.round > 0 {
		name += fmt.Sprint("-", c.round)
	}
	return name
}

// jitter favours short delays, where the most happens.
func (c cell) jitter() time.Duration {
	r := random(c.String()).Float64()
	return time.Duration(r * r * float64(maxJitter))
}

// random depends on the seed and the name alone, so that a cell is the same
// when -run selects it by itself.
func random(name string) *rand.Rand {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return rand.New(rand.NewPCG(*seed, hash.Sum64()))
}

// TestSlice has each platform once with a resource in flight, under the wrapper
// that is hardest for it, and once more by the seed. A sample has a third of the latter.
func TestSlice(t *testing.T) {
	r := random("slice")
	var cells []cell
	for i, p := range platforms {
		anyWrapper := wrappers[(i+int(*seed%4))%len(wrappers)]
		anyMoment := otherMoments[r.IntN(len(otherMoments))]
		cells = append(cells,
			cell{platform: p, wrapper: p.sample, moment: inFlight},
			cell{platform: p, wrapper: anyWrapper, moment: anyMoment, extra: i%3 != int(*seed%3)})
	}
	cells = append(cells, cell{platform: hostCancel, wrapper: bare, moment: beforeExec})
	for i := range cells {
		cells[i].tool = tools[r.IntN(len(tools))]
	}
	runCells(t, cells)
}

// TestCampaign runs every platform with every wrapper and both tools, and
// prints the matrix.
func TestCampaign(t *testing.T) {
	if *momentCount == 0 {
		t.Skip("run by make campaign-cancel")
	}
	var cells []cell
	for _, p := range platforms {
		for _, w := range wrappers {
			for _, tool := range tools {
				cells = append(cells, withMoments(cell{platform: p, wrapper: w, tool: tool})...)
			}
		}
	}
	fmt.Print("\n", markdown(runCells(t, cells)), "\n")
}

// withMoments always begins with the resource in flight, where most is at stake.
func withMoments(c cell) (cells []cell) {
	order := slices.Clone(otherMoments)
	random(c.String()).Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	order = slices.Insert(order, 0, inFlight)
	for i := range *momentCount {
		if i < len(order) {
			c.moment = order[i]
		} else {
			c.moment, c.round = atStart, c.round+1
		}
		cells = append(cells, c)
	}
	return cells
}

// runCells returns the results of the cells that ran, in their order.
func runCells(t *testing.T, cells []cell) []*result {
	lab := newLab(t)
	results := make([]*result, len(cells))
	slots := make(chan struct{}, *workers)
	var running sync.WaitGroup
	for i, c := range cells {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(c.String(), func(t *testing.T) {
				if c.extra {
					testkit.SkipInSample(t)
				}
				r := &result{cell: c, plain: lab.run(t, c, plainTool), procsafe: lab.run(t, c, withProcsafe)}
				results[i] = r
				t.Logf("plain: %s; procsafe: %s", r.plain.harms, r.procsafe.harms)
				if faults := r.faults(); len(faults) > 0 {
					t.Errorf("seed %d: %s\n%s", *seed, strings.Join(faults, "; "), r.procsafe.output)
				}
			})
		})
	}
	running.Wait()
	return slices.DeleteFunc(results, func(r *result) bool { return r == nil })
}
