package cachedir

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/shelf"
	"github.com/procsafe/procsafe/lockfile"
)

const (
	// firstWait makes three attempts outlast a registry's restart.
	firstWait = 2 * time.Second

	// downloadGrace is ample for a tool that heeds the signal in a download.
	downloadGrace = 2 * time.Second
)

// Options configures a [Cache]. The zero value is ready to use.
type Options struct {
	_ [0]func() // not comparable, so that it can grow

	// Exec says how the tool is stopped. Fields that are unset come from
	// [execx.TerraformOptions]. Timeout is per attempt and starts with the
	// tool. Unless Grace is [execx.NoEscalation], a tool that is still fetching
	// modules or providers 2 seconds after a cancel or a timeout is killed.
	//
	// [Cache.InitFunc] uses only Timeout and Kill, which end the context that
	// it gives to run.
	Exec execx.Options

	// Retry says how often an init is tried; its first wait defaults to 2
	// seconds. With a nil If, a failed or timed-out download is retried unless
	// its cause is known to be permanent, and most other failures are not. If is given an [*Error], and
	// can ask [Error.Transient] for the built-in verdict.
	Retry execx.Retry

	// NoReplay never adds remembered hashes to .terraform.lock.hcl. A provider
	// is then downloaded by every init whose lock file lacks its h1: hash for
	// this platform.
	NoReplay bool

	// Modules keeps the history of each git module, so that it crosses the
	// network once for all workspaces. The source is still asked at every init,
	// and each workspace gets a whole clone, whose packs are on the disk once. It
	// puts a stand-in for git on the tool's PATH, and does nothing on Windows.
	//
	// That covers every git source, also of registry modules and nested ones, but not archives or a
	// module's own submodules. On any trouble the clone runs without the cache.
	Modules bool

	// NoOffline turns off what [Report.Offline] describes.
	NoOffline bool

	// SkipUnchanged does not start the tool if the last init here had the same
	// inputs, and its result is whole. [Report.Skipped] and one line on the Cmd's Stdout
	// say so. If in doubt the tool runs, as it always does with -upgrade, -json,
	// -reconfigure or -migrate-state, and if it is a script or a version manager's shim.
	//
	// A skipped init asks neither the registry nor the backend, so it misses a provider that only
	// the state has come to name. Package tfrun makes the init after a failed command run.
	// Without tfrun, delete .terraform/.procsafe-last-init for that.
	SkipUnchanged bool

	// Tool is the executable that the run of [Cache.InitFunc] starts, as for
	// [exec.LookPath]. Without it, such an init is never skipped.
	Tool string

	// MustExist refuses to start a new, empty cache, as on a volume that
	// failed to mount. The error matches [io/fs.ErrNotExist].
	MustExist bool

	// Logger is told of waits, retries, repairs and each provider that is
	// reused or downloaded. Nil logs nothing.
	Logger *slog.Logger
}

// A Cache is a directory that goroutines and processes share. It holds no
// resource and needs no closing.
//
// If the directory is emptied or replaced, the next call logs a warning and
// goes on with what is there, or fails if that is nothing and
// [Options.MustExist] is set.
type Cache struct {
	store *store.Store
	opts  Options
	log   *slog.Logger

	network http.RoundTripper // nil, except in tests
}

// Open opens the cache in dir, and creates it if need be. It keeps everything
// in one subdirectory and leaves the rest alone, so dir can be a plain plugin
// cache as well. Only its owner can enter that subdirectory, unless dir is setgid
// and writable by its group. A cache of a newer format is refused.
func Open(dir string, opts Options) (*Cache, error) {
	opts.Exec.Logger = cmp.Or(opts.Exec.Logger, opts.Logger)
	opts.Retry.Initial = cmp.Or(opts.Retry.Initial, firstWait)
	log := cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	opened, err := store.Open(dir, opts.MustExist, log)
	if err != nil {
		return nil, annotate(err)
	}
	return &Cache{store: opened, opts: opts, log: log}, nil
}

// Section calls fn while no other Section with that key runs on this cache, in
// any process, and returns its error. The key is any text.
//
// If this process is killed, the Section lasts until the tools that package execx
// started with fn's context have ended, as with [lockfile.Do].
//
// The same key with the context that fn was given fails with
// [lockfile.ErrReentrant]. If the cache was emptied while fn ran, the error
// matches [lockfile.ErrReplaced].
func (c *Cache) Section(ctx context.Context, key string, fn func(context.Context) error) error {
	if fn == nil {
		fn = func(context.Context) error { return errors.New("cachedir: Section needs a function, and got nil") }
	}
	if _, err := c.store.Attach(ctx); err != nil {
		return annotate(err)
	}
	return c.store.Shelf.Do(ctx, shelf.NewKey("section", key), lockfile.Options{Purpose: "a section", Logger: c.log}, fn)
}

// PruneOptions says what [Cache.Prune] removes. The zero value removes only
// what dead inits and fills left behind.
type PruneOptions struct {
	_ [0]func() // not comparable, so that it can grow

	// MaxBytes removes the least recently used items until the
	// rest is no larger. Zero means no limit.
	MaxBytes int64

	// UnusedFor removes those that no Init or Ensure has used for so long.
	// Zero means no limit.
	UnusedFor time.Duration

	// OtherHostsFor is how long a package stays for the symbolic links that an
	// earlier release made on another host, where Prune cannot see them.
	// Zero means 14 days. Make it longer than a plan may wait for its apply.
	OtherHostsFor time.Duration

	// DryRun reports what would go, and removes nothing.
	DryRun bool
}

// A PruneReport says what [Cache.Prune] did.
type PruneReport struct {
	// Removed names a package as "address version", a module by its host and
	// path, an entry by its key, and a leftover as "work/NAME" or "modules/NAME".
	Removed []string

	// FreedBytes is the size of the files in Removed, less those that a workspace
	// still links to. KeptBytes is the size of the items that remain.
	FreedBytes, KeptBytes int64
}

// Prune removes what opts says, and is safe beside running inits. Even above
// MaxBytes it keeps each [Entry] that is held, and each package that a running
// init or a workspace links to: removing that would free nothing.
// Delete a workspace, or its .terraform, to let its packages go. It works
// on a volume that is full.
//
// Use means an Init or an Ensure: plans are not seen. Call it regularly even without limits, since
// it also removes old lock files and records.
func (c *Cache) Prune(ctx context.Context, opts PruneOptions) (PruneReport, error) {
	if opts.MaxBytes < 0 || opts.UnusedFor < 0 || opts.OtherHostsFor < 0 {
		return PruneReport{}, errors.New("cachedir: PruneOptions has a negative limit: use zero for none")
	}
	if _, err := c.store.Attach(ctx); err != nil {
		return PruneReport{}, annotate(err)
	}
	limits := shelf.Limits{MaxBytes: opts.MaxBytes, UnusedFor: opts.UnusedFor, DryRun: opts.DryRun}
	pruned, err := c.store.Prune(ctx, limits, opts.OtherHostsFor)
	report := PruneReport{KeptBytes: pruned.KeptBytes}
	for _, item := range pruned.Removed {
		report.Removed = append(report.Removed, item.Name)
		report.FreedBytes += item.Size - item.Linked
	}
	return report, annotate(err)
}

func annotate(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cachedir: %w", err)
}
