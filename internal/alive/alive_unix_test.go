//go:build unix

package alive

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) {
	testkit.Main(m, testkit.Helpers{"host": playHost, "locker": playLocker})
}

func lockAt(path string) *Hold {
	file, err := os.Create(path)
	if err != nil {
		panic(err)
	}
	hold, _ := LockFile(file)
	return hold
}

func newHold(t *testing.T) (*Hold, string) {
	path := filepath.Join(t.TempDir(), "lock")
	hold := lockAt(path)
	t.Cleanup(func() { _ = hold.Release() })
	return hold, path
}

// startHeir returns once a process has inherited holds.
func startHeir(t *testing.T, holds ...*Hold) (end func()) {
	gate := testkit.TempGate(t)
	cmd := exec.Command("sh", "-c", gate.Script())
	restore := Pass(cmd, holds...)
	require.NoError(t, cmd.Start())
	restore()
	require.Nil(t, cmd.ExtraFiles)
	require.NoError(t, gate.Await(t.Context()))
	end = func() {
		gate.Open()
		_ = cmd.Wait()
	}
	t.Cleanup(end)
	return end
}

func requireAnswer(t *testing.T, want Answer, path string) {
	t.Helper()
	answer, err := Ask(path)
	require.NoError(t, err)
	require.Equal(t, want, answer)
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	answer, err = AskFile(file)
	require.NoError(t, err)
	require.Equal(t, want, answer)
}

func TestReleaseLeavesTheLockWithTheHeirs(t *testing.T) {
	hold, path := newHold(t)
	end := startHeir(t, hold)
	require.NoError(t, hold.Release())
	require.NoError(t, hold.Revoke(), "too late to have an effect")
	requireAnswer(t, Left, path)

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	answer, _ := Await(ended, path)
	require.Equal(t, Left, answer)
	awaited := make(chan Answer)
	go func() {
		answer, _ := Await(t.Context(), path)
		awaited <- answer
	}()
	end()
	require.Equal(t, Gone, <-awaited)
}

func TestRevokeTakesItFromThem(t *testing.T) {
	hold, path := newHold(t)
	startHeir(t, hold)
	require.NoError(t, hold.Revoke())
	requireAnswer(t, Gone, path)
}

func TestAHoldMayEndBeforeTheStart(t *testing.T) {
	hold, path := newHold(t)
	cmd := exec.Command("true")
	defer Pass(cmd, hold)()
	require.NoError(t, hold.Revoke())
	require.NoError(t, cmd.Run())

	startHeir(t, hold, nil)
	requireAnswer(t, Gone, path)
}

func TestWhatCannotBeToldIsNotGone(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, unix.Mkfifo(dir+"/fifo", 0o600))
	for _, path := range []string{dir, dir + "/fifo", dir + "/missing"} {
		answer, err := Await(t.Context(), path)
		require.Error(t, err)
		require.Equal(t, Unknown, answer)
	}
	require.NoFileExists(t, dir+"/missing")
}

func TestWitness(t *testing.T) {
	hold, _ := newHold(t)
	dir := t.TempDir() + "/run"
	hold.AddWitness(dir, 0o700, 0o600) // a local disk keeps no deleted file
	answer, err := AskWitness(dir)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.Equal(t, Unknown, answer)

	require.NoError(t, os.Mkdir(dir, 0o700))
	answer, _ = AskWitness(dir)
	require.Equal(t, Gone, answer)
	require.NoError(t, os.WriteFile(dir+"/.nfs0001", nil, 0o600))
	answer, _ = AskWitness(dir)
	require.Equal(t, Left, answer)
}

func TestContexts(t *testing.T) {
	a, b, c := &Hold{}, &Hold{}, &Hold{}
	outer := With(t.Context(), a)
	first, second := With(outer, b), With(outer, c)
	require.Same(t, b, From(first)[1])
	require.Same(t, c, From(second)[1])
	require.Len(t, From(WithOnly(first, From(outer))), 1)

	cmd := exec.Command("true")
	require.Zero(t, testing.AllocsPerRun(10, func() { Pass(cmd, From(context.Background())...) }))
}

// playHost passes a Hold to a child that prints its descriptors args[2:]. The
// child's own ExtraFiles has the file args[1], unless that is "" or "naive".
func playHost(args []string) int {
	hold := lockAt(args[0])
	script := `for n; do cat /dev/fd/$n; done`
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args[2:]...)...)
	cmd.Stdout = os.Stdout
	if own, err := os.Open(args[1]); err == nil {
		cmd.ExtraFiles = []*os.File{own}
	}
	if args[1] == "naive" {
		cmd.ExtraFiles = []*os.File{hold.lock.File()}
	} else {
		defer Pass(cmd, hold, hold)()
	}
	if cmd.Run() != nil {
		return 1
	}
	return 0
}

func TestTheChildGetsWhatTheHostInherited(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it needs a /dev/fd that opens files anew")
	}
	dir := t.TempDir()
	run := func(own string, numbers ...int) string {
		host := testkit.Helper("host", dir+"/lock", own)
		host.ExtraFiles = make([]*os.File, 64)
		for i, number := range numbers {
			r, w, err := os.Pipe()
			require.NoError(t, err)
			if i%2 == 0 { // a regular file is passed in another way
				require.NoError(t, r.Close())
				require.NoError(t, w.Close())
				w, err = os.Create(fmt.Sprint(dir, "/", number))
				require.NoError(t, err)
				r, err = os.Open(w.Name())
				require.NoError(t, err)
			}
			defer r.Close()
			fmt.Fprint(w, number, " ")
			require.NoError(t, w.Close())
			host.ExtraFiles[number-3], host.Args = r, append(host.Args, strconv.Itoa(number))
		}
		out, err := host.Output()
		require.NoError(t, err)
		return string(out)
	}
	require.Equal(t, "4 ", run("naive", 3, 4), "the harm")
	require.Equal(t, "3 4 10 11 13 ", run("", 3, 4, 10, 11, 13))
	for number := 3; number < 24; number++ {
		require.Equal(t, fmt.Sprint(number, " "), run("", number))
	}
	require.NoError(t, os.WriteFile(dir+"/own", []byte("own "), 0o600))
	require.Equal(t, "own 4 ", run(dir+"/own", 3, 4))
}

// playLocker takes an fcntl lock on its descriptor 3, passes a Hold on, and exits
// with 0 if a child then finds that lock still there.
func playLocker(args []string) int {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err := unix.FcntlFlock(3, unix.F_SETLK, &lock)
	if len(args) == 0 { // that child
		if err != nil {
			return 0
		}
		return 1
	}
	Pass(exec.Command("true"), lockAt(args[0]))()
	runtime.GC()
	if err != nil || testkit.Helper("locker").Run() != nil {
		return 1
	}
	return 0
}

func TestTheHostKeepsItsFcntlLocks(t *testing.T) {
	dir := t.TempDir()
	file, err := os.Create(dir + "/host's")
	require.NoError(t, err)
	defer file.Close()
	host := testkit.Helper("locker", dir+"/lock")
	host.ExtraFiles = []*os.File{file}
	require.NoError(t, host.Run())
}
