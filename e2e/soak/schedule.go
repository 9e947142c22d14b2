package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/internal/testkit"
)

type faultKind string

const (
	killRunner    faultKind = "SIGKILL a runner alone"
	killPod       faultKind = "SIGKILL a runner with its tools"
	killTerraform faultKind = "SIGKILL a terraform or a provider"
	killGit       faultKind = "SIGKILL a git"
	cancelRun     faultKind = "cancel a run"
	breakRegistry faultKind = "break the registry"
	pruneCache    faultKind = "prune the cache"
)

var faultKinds = []faultKind{killRunner, killPod, killTerraform, killGit, cancelRun, breakRegistry, pruneCache}

type fault struct {
	at     time.Duration
	kind   faultKind
	choice int // picks the victim, or the kind of outage
}

type schedule struct {
	seed     uint64
	duration time.Duration
	faults   []fault
}

// newSchedule puts a fault every 0.3 to 2 seconds, so that about half of the
// jobs meet one.
func newSchedule(seed uint64, duration time.Duration) schedule {
	random, s := rand.New(rand.NewPCG(seed, 0)), schedule{seed: seed, duration: duration}
	for at := time.Duration(0); ; {
		if at += time.Duration(300+random.IntN(1700)) * time.Millisecond; at > duration {
			return s
		}
		s.faults = append(s.faults, fault{at, faultKinds[random.IntN(len(faultKinds))], random.IntN(1 << 20)})
	}
}

// endure runs the runners through the schedule, and then asks them to stop.
func (w *world) endure(ctx context.Context, s schedule) (err error) {
	runners := make([]*runner, runnerCount)
	defer func() {
		w.Registry.SetFaults(nil)
		for _, r := range runners {
			if r != nil {
				err = errors.Join(err, r.stop())
			}
		}
	}()
	for i := range runners {
		if runners[i], err = w.startRunner(false); err != nil {
			return err
		}
	}
	start := time.Now()
	for _, f := range s.faults {
		select {
		case <-time.After(time.Until(start.Add(f.at))):
		case <-ctx.Done():
			return ctx.Err()
		}
		w.peakDisk = max(w.peakDisk, w.diskUse())
		if err := w.strike(f, runners); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) strike(f fault, runners []*runner) (err error) {
	struck := true
	switch f.kind {
	case killRunner, killPod:
		// Runner 0 lives through it all, so that a leak has time to show.
		victim := &runners[1+f.choice%(len(runners)-1)]
		crash := (*victim).kill(f.kind == killPod)
		*victim, err = w.startRunner(false)
		err = errors.Join(crash, err)
	case killTerraform:
		struck = killTool(runners, "terraform", f.choice)
	case killGit:
		struck = killTool(runners, "git", f.choice)
	case cancelRun:
		err = runners[f.choice%len(runners)].tell(cancelJob)
	case pruneCache:
		err = runners[f.choice%len(runners)].tell(pruneNow)
	case breakRegistry:
		w.Registry.SetFaults(outage(f.choice))
	}
	if struck {
		w.tally.count("fault: " + string(f.kind))
	}
	return err
}

// killTool waits up to a second for a runner to have such a process.
func killTool(runners []*runner, namePrefix string, choice int) bool {
	for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		var tools []int
		for _, r := range runners {
			tools = append(tools, testkit.Descendants(r.cmd.Process.Pid)...)
		}
		tools = slices.DeleteFunc(tools, func(pid int) bool { return !runs(pid, namePrefix) })
		if len(tools) > 0 && killPID(tools[choice%len(tools)]) {
			return true
		}
	}
	return false
}

func killPID(pid int) bool {
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	return errors.Join(process.Kill(), process.Release()) == nil
}

// outage lasts 1 to 3 seconds.
func outage(choice int) func(registry.Request) registry.Fault {
	over := make(chan struct{})
	time.AfterFunc(time.Duration(1000+choice%2000)*time.Millisecond, func() { close(over) })
	kinds := []registry.Fault{{Status: http.StatusServiceUnavailable}, {Status: http.StatusTooManyRequests}, {Drop: true}, {Stall: over}}
	return func(registry.Request) registry.Fault {
		select {
		case <-over:
			return registry.Fault{}
		default:
			return kinds[choice%len(kinds)]
		}
	}
}
