package gitguard

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitmirror"
	"github.com/procsafe/procsafe/internal/shelf"
)

// PruneOptions say which mirrors [PruneMirrors] removes. The zero value
// removes only what killed processes have left.
type PruneOptions struct {
	_ [0]func()

	// UnusedFor removes a mirror that no Sync has used for so long. 0 means no limit.
	UnusedFor time.Duration

	// MaxSize removes the least recently used mirrors until the rest take at most
	// so many bytes. 0 means no limit.
	MaxSize int64

	// DryRun reports what would go, and removes nothing.
	DryRun bool

	// Logger is told of each removal. Nil logs nothing.
	Logger *slog.Logger
}

// A Mirror is one source's history in an [Options.Mirrors] directory.
type Mirror struct {
	Name    string // the source's host and path, without credentials
	Bytes   int64
	LastUse time.Time
}

// PruneMirrors removes mirrors from dir, an [Options.Mirrors] directory, and
// returns them, also with an error. It keeps those that a Sync is using, and
// never waits. No checkout depends on a mirror.
func PruneMirrors(ctx context.Context, dir string, opts PruneOptions) (removed []Mirror, err error) {
	if dir == "" || opts.UnusedFor < 0 || opts.MaxSize < 0 {
		return nil, wrap("prune", errors.New("the directory is empty, or a limit is negative: 0 means no limit"))
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, wrap("prune", err)
	}
	store := gitmirror.Store{Dir: dir, Log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	_, sweepErr := store.Sweep(ctx, opts.DryRun)
	mirrors, listErr := store.List()
	if err = errors.Join(sweepErr, listErr); len(mirrors) == 0 {
		return nil, wrap("prune", err)
	}
	now, clockErr := disk.Now(dir)
	if clockErr != nil {
		return nil, wrap("prune", clockErr)
	}
	limits := shelf.Limits{MaxBytes: opts.MaxSize, UnusedFor: opts.UnusedFor, Now: now, DryRun: opts.DryRun}
	report, pruneErr := shelf.Prune(ctx, mirrors, limits, nil)
	for _, mirror := range report.Removed {
		removed = append(removed, Mirror{mirror.Name, mirror.Size, mirror.LastUse})
	}
	return removed, wrap("prune", errors.Join(err, pruneErr))
}
