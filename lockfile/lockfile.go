package lockfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"sync"

	"github.com/procsafe/procsafe/internal/alive"
	"github.com/procsafe/procsafe/internal/disk"
)

// Options says how to take a lock. The zero value waits for an exclusive one.
type Options struct {
	_ [0]func() // not comparable, so that it can grow

	// Shared admits other shared holders. It needs only read access to an
	// existing file.
	Shared bool

	// NoWait fails with an error that matches [ErrLocked] instead of
	// waiting. It does not pass those who wait, so a reader is also refused
	// while a writer waits for other readers. A lock that is just changing
	// hands can keep it for a few milliseconds, and at worst for 250.
	NoWait bool

	// Inherit makes [Lock.File] available for exec.Cmd.ExtraFiles. The lock
	// then lasts until it is released here and every process that inherited
	// the descriptor has closed it or ended, even if this process is killed.
	// On Windows it fails with [errors.ErrUnsupported]. [Do] has no need of it.
	Inherit bool

	// Purpose is shown to waiters, and stored in the side file: put no secret
	// in it. It is cut to 512 bytes.
	Purpose string

	// OnWait is called at most once, on the caller's goroutine, when the
	// caller has joined the queue. It gets the longest-standing holder, or the
	// zero Holder if none is known. Others queue behind it, so it should
	// return soon.
	OnWait func(Holder)

	// Logger is told of waits, and warned of a volume that fails [CheckVolume].
	// Nil logs nothing.
	Logger *slog.Logger
}

func (opts Options) logger() *slog.Logger { return cmp.Or(opts.Logger, silent) }

var silent = slog.New(slog.DiscardHandler)

// A Lock is a lock that is held until Release or the end of the process; the
// garbage collector never releases it. It is safe for concurrent use.
type Lock struct {
	file target

	mu  sync.Mutex
	fds *descriptors // nil once released
}

// held keeps every Lock reachable, since collecting a file closes it.
var held sync.Map

// Acquire locks the file at path, and creates it and its parent directories
// if they are missing. What it creates in a group-writable directory is open
// to that group, whatever the umask.
//
// It waits until the lock is free or ctx ends. In that case the error matches
// ctx.Err() and names the holder. Once Acquire has returned, ctx has no effect
// on the lock.
//
// Any readable regular file will do. Otherwise the error matches the cause: [io/fs.ErrPermission],
// EROFS, EISDIR, ENOSPC, or [errors.ErrUnsupported] where there is no flock. The goroutines of a
// process queue behind its first, so having many gains it nothing.
func Acquire(ctx context.Context, path string, opts Options) (*Lock, error) {
	req := newRequest(ctx, path, opts)
	return req.run(req.lockFile)
}

// Do calls fn while it holds the lock at path, and releases it when fn
// returns or panics. It returns the error of fn, joined with that of
// [Lock.Release] if there is one.
//
// The tools that package execx starts with fn's context inherit the lock, except
// on Windows. If this process is killed, the lock lasts until they and all that
// they started have ended. When fn returns or panics it is free at once, whatever
// still runs, and a tool that is started with that context later inherits nothing.
//
// While fn runs, taking the same lock with the context that it was given
// fails with [ErrReentrant].
func Do(ctx context.Context, path string, opts Options, fn func(context.Context) error) (err error) {
	if fn == nil {
		return annotate(path, errors.New("the function to call under it is nil"))
	}
	if alive.Supported {
		opts.Inherit = false // so that Release unlocks, also for a daemon that a tool has left
	}
	lock, err := Acquire(ctx, path, opts)
	if err != nil {
		return err
	}
	hold := alive.New(lentLock{lock, lock.fds.locked.File})
	defer func() {
		if releaseErr := hold.Release(); releaseErr != nil {
			err = errors.Join(err, releaseErr)
		}
	}()
	ctx = context.WithValue(ctx, enclosingKey{}, append(slices.Clip(enclosingLocks(ctx)), lock))
	return fn(alive.With(ctx, hold))
}

// A lentLock shows the descriptor of a Lock that was taken without Inherit.
type lentLock struct {
	*Lock
	descriptor *os.File
}

func (l lentLock) File() *os.File { return l.descriptor }

// Check is [Lock.Check] for the locks of all calls of [Do] that ctx comes from.
func Check(ctx context.Context) error {
	for _, lock := range enclosingLocks(ctx) {
		if err := lock.Check(); err != nil {
			return err
		}
	}
	return nil
}

// Release gives up the lock. With [Options.Inherit] it only closes this
// process's descriptor, so the lock stays with children that have it.
//
// The lock is given up even if the error matches [ErrReplaced] or [ErrLost].
// Further calls do nothing and return nil.
func (l *Lock) Release() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fds == nil {
		return nil
	}
	return annotate(l.file.path, errors.Join(l.check(), l.release()))
}

func (l *Lock) release() error {
	fds := l.fds
	l.fds = nil
	held.Delete(l)
	return fds.close()
}

// Check returns nil if the lock is held and its path still names the locked
// file. Call it just before an act that only the holder may do. The error
// matches [ErrReplaced] if the file was removed or replaced, [ErrLost] if a
// file server has taken the lock away, and [fs.ErrClosed] after Release.
//
// On a network volume it asks the server, through the lock's descriptor, so
// leave [Lock.File] open. It blocks while the server is out of reach.
func (l *Lock) Check() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return annotate(l.file.path, l.check())
}

func (l *Lock) check() error {
	if l.fds == nil {
		return fmt.Errorf("released: %w", fs.ErrClosed)
	}
	if l.file.remote {
		if lost, err := disk.LockWasLost(l.fds.locked.File); lost {
			return ErrLost
		} else if err != nil {
			return asReplaced(err)
		}
	}
	return l.file.verify()
}

// File returns the descriptor that carries the lock, for exec.Cmd.ExtraFiles.
// Release closes it. It is nil without [Options.Inherit], and after Release.
func (l *Lock) File() *os.File {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.fds == nil || !l.fds.inherit {
		return nil
	}
	return l.fds.locked.File
}

type enclosingKey struct{}

// enclosingLocks returns the locks of the calls of Do that ctx comes from.
func enclosingLocks(ctx context.Context) []*Lock {
	locks, _ := ctx.Value(enclosingKey{}).([]*Lock)
	return locks
}

func heldByEnclosingDo(ctx context.Context, file fs.FileInfo) bool {
	return slices.ContainsFunc(enclosingLocks(ctx), func(l *Lock) bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.fds != nil && os.SameFile(l.file.info, file)
	})
}
