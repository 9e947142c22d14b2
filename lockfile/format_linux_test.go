package lockfile_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/procsafe/procsafe/lockfile"
)

// oldVersion plays a process that follows docs/formats/lockfile.md, so that a
// change to any number there fails.
type oldVersion struct {
	side   *os.File
	region int64
}

func openFixture(t *testing.T) (string, oldVersion) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/format-v1")))
	path := filepath.Join(dir, "lock")
	info, err := os.Stat(path)
	require.NoError(t, err)
	side, err := os.OpenFile(path+".procsafe", os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = side.Close() })
	return path, oldVersion{side, int64(1+info.Sys().(*syscall.Stat_t).Ino%4093) << 50}
}

func (v oldVersion) own(t *testing.T, offset, length int64) {
	require.NoError(t, unix.FcntlFlock(v.side.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: length}))
}

func TestFixtureRecords(t *testing.T) {
	path, old := openFixture(t)
	theirs := flock.New(path)
	require.NoError(t, theirs.RLock())
	defer theirs.Close()
	require.ErrorContains(t, probe(path, exclusive), "an unknown process", "nobody vouches for the records")

	old.own(t, old.region+1<<49+1<<43, 1+2_000_000)
	require.Equal(t, lockfile.Holder{PID: 42, Host: "runner-1", Purpose: "fetch \"main\"", Since: time.Unix(1700000003, 0)},
		enqueue(t, path, exclusive).holder)

	_, err := old.side.WriteAt([]byte("7"), 64+4096+16)
	require.NoError(t, err)
	require.ErrorContains(t, probe(path, exclusive), "an unknown process", "a torn record is none")
}

func TestTicketLayout(t *testing.T) {
	path, old := openFixture(t)
	hold(t, path, exclusive)
	before := time.Now().UnixMilli() / 100
	enqueue(t, path, shared)
	ticket := unix.Flock_t{Type: unix.F_RDLCK, Start: old.region, Len: 1 << 49}
	require.NoError(t, unix.FcntlFlock(old.side.Fd(), unix.F_OFD_GETLK, &ticket))
	require.Equal(t, old.region+1<<18, ticket.Start)
	var lengths []int64
	for beat := before; beat <= time.Now().UnixMilli()/100; beat++ {
		lengths = append(lengths, 2+2*(beat%131071))
	}
	require.Contains(t, lengths, ticket.Len)
}

func TestForeignSideFileIsLeftAlone(t *testing.T) {
	for content, reason := range map[string]string{
		"procsafe-lockfile 2\nfuture": `format version \"2\"`,
		"procsafe-lockfile 10\n":      `format version \"10\"`,
		"somebody's notes":            "not written by procsafe",
	} {
		path := tempLock(t)
		require.NoError(t, os.WriteFile(path+".procsafe", []byte(content), 0o600))
		var log bytes.Buffer
		lock := hold(t, path, lockfile.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
		require.Contains(t, log.String(), reason)
		waiter := enqueue(t, path, exclusive)
		require.NoError(t, lock.Release())
		waiter.await(t)
		after, err := os.ReadFile(path + ".procsafe")
		require.NoError(t, err)
		require.Equal(t, content, string(after))
	}
}

func TestSideFileOfAnotherKind(t *testing.T) {
	target := tempLock(t)
	require.NoError(t, os.WriteFile(target, nil, 0o600))
	for _, create := range []func(string) error{
		func(side string) error { return os.Symlink(target, side) },
		func(side string) error { return unix.Mkfifo(side, 0o600) },
		func(side string) error { return os.Mkdir(side, 0o700) },
	} {
		path := tempLock(t)
		require.NoError(t, create(path+".procsafe"))
		hold(t, path, exclusive)
		require.ErrorIs(t, probe(path, shared), lockfile.ErrLocked)
	}
	content, err := os.ReadFile(target)
	require.NoError(t, err)
	require.Empty(t, content)
}

func TestTornHeaderIsRepaired(t *testing.T) {
	for _, content := range []string{"procsafe-lo", string(make([]byte, 200))} {
		path := tempLock(t)
		require.NoError(t, os.WriteFile(path+".procsafe", []byte(content), 0o600))
		hold(t, path, lockfile.Options{Purpose: "repaired"})
		require.ErrorContains(t, probe(path, shared), "repaired")
	}
}
