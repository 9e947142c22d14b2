package lockfile_test

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

var (
	stressKills = flag.Int("stress.kills", 25, "processes that TestStress kills")
	stressSeed  = flag.Uint64("stress.seed", 1, "seed of TestStress")
)

const (
	stressProcesses  = 5
	stressGoroutines = 3

	reading, writing = 1, 2
)

// A witness is memory that all processes share. It knows nothing of locks:
// each goroutine says when it is inside, and then looks who else is.
type witness struct {
	seats [stressProcesses]struct {
		doomed atomic.Bool // about to be killed, so what it says no longer counts
		inside [stressGoroutines]atomic.Int32
	}
	visits, overlaps, failures      atomic.Int32
	cancels, refusals, gofrs, flock atomic.Int32
}

func mapWitness(path string) (*witness, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size := unsafe.Sizeof(witness{})
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return (*witness)(unsafe.Pointer(unsafe.SliceData(memory))), err
}

func (w *witness) visit(mine *atomic.Int32, mode int32, stay time.Duration) {
	mine.Store(mode)
	for i := range w.seats {
		seat := &w.seats[i]
		for j := range seat.inside {
			other := &seat.inside[j]
			conflicts := func() bool { return other != mine && other.Load()+mode >= reading+writing }
			// The second look rules out what a killed process left in a seat
			// that has been cleared since.
			if conflicts() && !seat.doomed.Load() && conflicts() {
				w.overlaps.Add(1)
			}
		}
	}
	time.Sleep(stay)
	mine.Store(0)
	w.visits.Add(1)
}

// stressHelper takes DIR SEAT SEED real|noop, and works until its input ends.
func stressHelper(args []string) int {
	w, err := mapWitness(filepath.Join(args[0], "witness"))
	if err != nil {
		return 1
	}
	seat, _ := strconv.Atoi(args[1])
	seed, _ := strconv.ParseUint(args[2], 10, 64)
	for i := range stressGoroutines {
		go func() {
			random := rand.New(rand.NewPCG(seed, uint64(i)))
			for {
				mode, stay := 1+random.Int32N(2), time.Duration(random.IntN(300))*time.Microsecond
				visit := func() { w.visit(&w.seats[seat].inside[i], mode, stay) }
				if args[3] == "noop" {
					visit()
				} else if err := w.lockAndVisit(random, filepath.Join(args[0], "lock"), mode == reading, visit); err != nil {
					fmt.Fprintln(os.Stderr, err)
					w.failures.Add(1)
				}
			}
		}()
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
	return 0
}

func (w *witness) lockAndVisit(random *rand.Rand, path string, shared bool, visit func()) error {
	opts := lockfile.Options{Shared: shared, Inherit: random.IntN(3) == 0, OnWait: func(lockfile.Holder) {}}
	patience := testkit.Patience
	switch dice := random.IntN(100); {
	case dice < 2:
		return w.underFlockCommand(path, shared, visit)
	case dice < 12:
		return w.underGofrs(path, shared, visit)
	case dice < 22:
		opts.NoWait = true
	case dice < 50:
		patience = time.Duration(random.IntN(5000)) * time.Microsecond
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := lockfile.Do(ctx, path, opts, func(context.Context) error { visit(); return nil })
	switch {
	case opts.NoWait && errors.Is(err, lockfile.ErrLocked):
		w.refusals.Add(1)
	case patience < testkit.Patience && errors.Is(err, context.DeadlineExceeded):
		w.cancels.Add(1)
	default:
		return err
	}
	return nil
}

func (w *witness) underGofrs(path string, shared bool, visit func()) error {
	theirs := flock.New(path)
	lock := theirs.Lock
	if shared {
		lock = theirs.RLock
	}
	if err := lock(); err != nil {
		return err
	}
	visit()
	w.gofrs.Add(1)
	return theirs.Unlock()
}

func (w *witness) underFlockCommand(path string, shared bool, visit func()) error {
	cmd := exec.Command("flock", map[bool]string{true: "-s", false: "-x"}[shared], path, "sh", "-c", "echo; read -r _; true")
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr, cmd.Start()); errors.Is(err, exec.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	_, err := bufio.NewReader(output).ReadByte()
	if err == nil {
		visit()
		w.flock.Add(1)
	}
	return errors.Join(err, input.Close(), cmd.Wait())
}

// stress kills and replaces a random process every few dozen visits.
func stress(t *testing.T, lock string, finished func(w *witness, kills int) bool) *witness {
	dir := t.TempDir()
	w, err := mapWitness(filepath.Join(dir, "witness"))
	require.NoError(t, err)
	random := rand.New(rand.NewPCG(*stressSeed, 0))
	var processes [stressProcesses]*process
	launch := func(seat int) {
		processes[seat] = startCmd(t, testkit.Helper("stress", dir, strconv.Itoa(seat), fmt.Sprint(random.Uint64()), lock))
	}
	kill := func(seat int) {
		w.seats[seat].doomed.Store(true)
		processes[seat].kill()
		for i := range stressGoroutines {
			w.seats[seat].inside[i].Store(0)
		}
		w.seats[seat].doomed.Store(false)
	}
	for seat := range processes {
		launch(seat)
	}
	for kills := 0; !finished(w, kills); kills++ {
		next := w.visits.Load() + 20 + random.Int32N(120)
		eventually(t, func() bool { return w.visits.Load() >= next }, "the lock keeps changing hands")
		seat := random.IntN(stressProcesses)
		kill(seat)
		launch(seat)
	}
	for seat := range processes {
		kill(seat)
	}
	require.NoError(t, hold(t, filepath.Join(dir, "lock"), exclusive).Release())
	return w
}

func TestStress(t *testing.T) {
	testkit.Slow(t)
	_, noFlock := exec.LookPath("flock")
	w := stress(t, "real", func(w *witness, kills int) bool {
		allTookPart := w.cancels.Load() > 0 && w.refusals.Load() > 0 && w.gofrs.Load() > 0 && (w.flock.Load() > 0 || noFlock != nil)
		return kills >= *stressKills && allTookPart || w.overlaps.Load()+w.failures.Load() > 0
	})
	t.Logf("seed %d: %d visits (%d by gofrs/flock, %d by flock(1)), %d cancelled waits, %d NoWait refusals, %d overlaps",
		*stressSeed, w.visits.Load(), w.gofrs.Load(), w.flock.Load(), w.cancels.Load(), w.refusals.Load(), w.overlaps.Load())
	require.Zero(t, w.overlaps.Load())
	require.Zero(t, w.failures.Load())
}

func TestStressWitnessSeesANoOpLock(t *testing.T) {
	w := stress(t, "noop", func(w *witness, kills int) bool { return w.overlaps.Load() > 0 || kills >= 25 })
	t.Logf("%d visits, %d overlaps", w.visits.Load(), w.overlaps.Load())
	require.Positive(t, w.overlaps.Load())
}
