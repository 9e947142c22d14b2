package main

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/e2e/internal/fileops"
	"github.com/procsafe/procsafe/e2e/internal/volume"
)

// A campaign is one way to disturb every scenario.
type campaign string

const (
	failingCalls campaign = "errors" // the library's own operations fail
	fullVolume   campaign = "full"   // the volume fills under the library and its tools
	ext4Cuts              = campaign(volume.Ext4)
	xfsCuts               = campaign(volume.XFS)
)

var campaigns = []campaign{failingCalls, fullVolume, ext4Cuts, xfsCuts}

func (c campaign) cutsPower() bool { return c == ext4Cuts || c == xfsCuts }

// available says what this machine lacks for the campaign.
func (c campaign) available() error {
	if runtime.GOARCH != "amd64" {
		return errors.New("the campaigns know the system calls of amd64 only")
	}
	probe := exec.Command("true")
	probe.SysProcAttr = ownNamespaces()
	if err := probe.Run(); err != nil {
		return fmt.Errorf("the campaigns need root, to make mount and PID namespaces: %w", err)
	}
	if !c.cutsPower() {
		return nil
	}
	if err := unix.Access(volume.LoopControl, unix.W_OK); err != nil {
		return fmt.Errorf("power cuts need loop devices: %s: %w", volume.LoopControl, err)
	}
	if _, err := exec.LookPath(volume.Format(c).Mkfs()); err != nil {
		return fmt.Errorf("power cuts need e2fsprogs and xfsprogs: %w", err)
	}
	return nil
}

// A fault is something that can happen at any of a call's points.
type fault struct {
	name    string
	isPoint func(fileops.Op) bool
	// strike runs before each point. It is told how many points have passed
	// since the chosen one: a negative number before it, and 0 at it.
	strike func(since int) unix.Errno
	// lift ends the fault before the next call.
	lift func()
}

// errorFaults makes operations fail, each with the errors that it can have.
// Processes are read from /proc, which has no disk and guards only some entries.
func errorFaults(dir string) (faults []fault) {
	canFail := map[unix.Errno]func(fileops.Op) bool{
		unix.ENOSPC: func(op fileops.Op) bool { return op.Under(dir) && op.Is(fileops.NeedsBytes|fileops.NeedsInode) },
		unix.EMFILE: func(op fileops.Op) bool { return op.Is(fileops.NeedsDescriptor) },
		unix.EIO:    func(op fileops.Op) bool { return op.Under(dir) },
		unix.EACCES: func(op fileops.Op) bool {
			guarded := op.Under("/proc") && slices.Contains([]string{"cwd", "exe", "environ", "fd"}, filepath.Base(op.Path))
			return (op.Under(dir) || guarded) && op.Is(fileops.NeedsPermission)
		},
	}
	for _, errno := range []unix.Errno{unix.ENOSPC, unix.EMFILE, unix.EIO, unix.EACCES} {
		for _, lasting := range []bool{false, true} {
			name := unix.ErrnoName(errno) + map[bool]string{false: "-once", true: "-onward"}[lasting]
			faults = append(faults, fault{name: name, isPoint: canFail[errno], lift: func() {}, strike: func(since int) unix.Errno {
				if since == 0 || since > 0 && lasting {
					return errno
				}
				return 0
			}})
		}
	}
	return faults
}

// fullFaults takes away all room just before an operation that needs some.
func fullFaults(dir string, tmpfs *volume.Tmpfs) []fault {
	filling := func(name string, need fileops.Kind, fill func() error) fault {
		return fault{
			name:    name,
			isPoint: func(op fileops.Op) bool { return op.Under(dir) && op.Is(need) },
			lift:    func() { mustDo(tmpfs.MakeRoom()) },
			strike: func(since int) unix.Errno {
				if since == 0 {
					mustDo(fill())
				}
				return 0
			},
		}
	}
	return []fault{
		filling("no-bytes", fileops.NeedsBytes, tmpfs.FillBytes),
		filling("no-inodes", fileops.NeedsInode, tmpfs.FillInodes),
	}
}

// tryPoints runs a trial at each point of each fault, or at a sample of them.
func (l *lab) tryPoints(faults []fault) {
	ops := l.rehearse()
	for _, f := range faults {
		if !regexp.MustCompile(l.job.Faults).MatchString(f.name) {
			continue
		}
		points := count(ops, f.isPoint)
		l.tally.Points += points
		switch {
		case l.job.At > 0:
			l.faultTrial(f, l.job.At)
		case l.job.Sample > 0:
			for _, at := range l.random(f.name).Perm(points)[:min(points, l.job.Sample)] {
				l.faultTrial(f, at+1)
			}
		default:
			// The number of points varies a little from run to run.
			for at := 1; l.faultTrial(f, at) || at < points; {
				at++
			}
		}
	}
}

// A cut is the plan for one loss of power.
type cut struct {
	at int // before this change; past the last one, after the call has returned

	// A trial is over long before the kernel would write anything by itself, so
	// that is made to happen: writeback runs before the change writebackAt.
	writeback   func() error
	writebackAt int
}

// tryCuts cuts the power at random: a third of the time after the call.
func (l *lab) tryCuts(image *volume.Image) {
	changes := count(l.rehearse(), l.onVolume)
	for number := 1; number <= max(l.job.Cuts, l.job.At); number++ {
		if l.job.At > 0 && number != l.job.At {
			continue
		}
		random := l.random(fmt.Sprint(number))
		c := cut{at: 1 + random.IntN(changes)}
		if random.IntN(3) == 0 {
			c.at = afterTheCall
		}
		// A commit just before the cut is the worst case, and so the most frequent.
		c.writeback, c.writebackAt = image.CommitJournal, c.at
		switch earlier := 1 + random.IntN(min(c.at, changes)); random.IntN(5) {
		case 0:
			c.writeback = func() error { return nil }
		case 1:
			c.writebackAt = earlier
		case 2:
			c.writeback, c.writebackAt = image.Flush, earlier
		}
		l.powerTrial(image, c, number)
	}
}

// random depends on nothing but the seed, the job and the purpose, so that a
// trial can be repeated alone.
func (l *lab) random(purpose string) *rand.Rand {
	hash := fnv.New64a()
	fmt.Fprintln(hash, l.job.Campaign, l.job.Scenario, purpose)
	return rand.New(rand.NewPCG(l.job.Seed, hash.Sum64()))
}

func count(ops []fileops.Op, match func(fileops.Op) bool) int {
	return len(slices.DeleteFunc(slices.Clone(ops), func(op fileops.Op) bool { return !match(op) }))
}
