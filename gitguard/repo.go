package gitguard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/gitguard/internal/gitproc"
	"github.com/procsafe/procsafe/gitguard/internal/runlog"
	"github.com/procsafe/procsafe/internal/disk"
)

const leaseName = "procsafe.lease"

// Options configure a [Repo]. The zero value is ready to use.
type Options struct {
	_ [0]func()

	// Git is the program that Git and Sync run. "" means git from PATH.
	Git string

	// Env is the environment for Git and Sync. Nil means this process's. Like
	// a Cmd's own, it is changed as [Repo.Run] describes.
	Env []string

	// EnvFunc returns variables to add to the environment, such as a token that
	// expires. Sync, Git and Run ask it once, and again before each retry,
	// perhaps from many goroutines. Its error fails the call. Its
	// GIT_CONFIG_COUNT entries are added to the others, and replace none.
	EnvFunc func(context.Context) ([]string, error)

	// Sparse names the directories that Sync checks out, relative to the top and
	// with slashes. As in git's cone mode, the files at the top and beside the
	// way to each directory stay. Nil means the whole tree.
	// Where the server allows filters, no other blob is fetched.
	Sparse []string

	// Mirrors is a directory of bare mirrors that many checkouts share, so that
	// a source's history crosses the network once. Sync still asks the source, and
	// copies what it takes: a lost mirror costs a fetch. "" means none. It is not
	// used with Sparse. See [PruneMirrors].
	Mirrors string

	// Exec says how each git process is run and stopped. Its Timeout is for
	// one attempt of one command; the context bounds the whole call.
	// Without a Timeout, git waits for a stalled server without end.
	Exec execx.Options

	// Retry says how often Git and Sync try. A nil If means [Error.Transient].
	// Any other If replaces that, and is given an [*Error].
	Retry execx.Retry

	// LeasePath is the lease file. Its records are kept beside it, under names
	// that begin with its own. "" means procsafe.lease in the common git
	// directory, which for a submodule is its superproject's. All who use a
	// repository must name the same file.
	LeasePath string

	// Exclusive declares that no git hidden from this process ever uses the
	// repository, other than through this package. Every lock that is not
	// live is then stale.
	Exclusive bool

	// StaleAfter is the age at which a lock that is not live is stale without
	// other evidence. 0 means 15 minutes; a negative value means never.
	StaleAfter time.Duration

	// Logger is told of removals, repairs, waits and retries. Nil logs nothing.
	// "removed a stale lock" and "repaired the repository" have a path and a reason.
	Logger *slog.Logger
}

// A Repo is a directory that holds a repository, or will. It is safe for
// concurrent use, as are many Repos and processes on one directory. It keeps
// nothing open between calls.
type Repo struct {
	dir   string
	opts  Options
	log   *slog.Logger
	tally *tally // nil outside a Sync

	addedEnv []string // see [Repo.withEnvAsked]

	// Tests replace these.
	patience      time.Duration
	findGits      func(gitdir.Layout) gitproc.Snapshot
	beforeRemoval func()
}

// Open returns the Repo for dir: the top of a work tree, or a bare repository.
// It touches nothing, and dir need not exist yet. A repository above dir is
// never used.
func Open(dir string, opts Options) (*Repo, error) {
	if dir == "" {
		return nil, errors.New(`gitguard: the directory is "": use "." for the working directory`)
	}
	paths := []*string{&dir}
	for _, path := range []*string{&opts.LeasePath, &opts.Mirrors} {
		if *path != "" {
			paths = append(paths, path)
		}
	}
	if opts.Git = cmp.Or(opts.Git, "git"); filepath.Base(opts.Git) != opts.Git {
		paths = append(paths, &opts.Git) // else it would be looked for in dir
	}
	for _, path := range paths {
		var err error
		if *path, err = filepath.Abs(*path); err != nil {
			return nil, fmt.Errorf("gitguard: %w", err)
		}
	}
	opts.Env, opts.Sparse = slices.Clone(opts.Env), slices.Clone(opts.Sparse)
	opts.StaleAfter = cmp.Or(opts.StaleAfter, defaultStaleAfter)
	opts.Exec.Logger = cmp.Or(opts.Exec.Logger, opts.Logger)
	return &Repo{
		dir: dir, opts: opts, log: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler)),
		patience: leasePatience, beforeRemoval: func() {},
		findGits: func(layout gitdir.Layout) gitproc.Snapshot {
			layout.Common = layout.Outermost() // a superproject's git writes in its submodules
			return gitproc.Find(layout, opts.Git)
		},
	}, nil
}

// A location is where a Repo's files are at one moment. It is looked up for each
// call, because the repository can appear or be replaced between two.
type location struct {
	gitdir.Layout
	dir   string // without symbolic links
	lease string // "" if there is no repository and no LeasePath
}

// locate returns a location that is usable even with an error, which says why it
// has no Layout.
func (r *Repo) locate() (location, error) {
	at := location{dir: disk.RealPath(r.dir)}
	_ = disk.Refresh(filepath.Join(at.dir, ".git")) // Resolve meets the same fault
	var err error
	at.Layout, err = gitdir.Resolve(at.dir)
	if r.opts.LeasePath != "" {
		at.lease = disk.RealPath(r.opts.LeasePath)
	} else if err == nil {
		at.lease = filepath.Join(at.Outermost(), leaseName)
	}
	return at, err
}

// refresh lets git see what other hosts have done. It goes by the times and sizes
// of files, and with cached ones would take a changed file for a clean one.
func (at location) refresh(ctx context.Context) error {
	err := disk.RefreshTree(ctx, at.dir)
	if err == nil && !disk.Within(at.dir, at.Common) {
		err = disk.RefreshTree(ctx, at.Common)
	}
	return err
}

func (at location) hasRepository() bool { return at.Common != "" }

func (at location) records() runlog.Log { return runlog.Log{Lease: at.lease} }

// runs returns the records that bear on this repository. Others may share its lease.
func (at location) runs() ([]runlog.Run, error) {
	runs, err := at.records().Read()
	if err != nil {
		return nil, wrap("", err)
	}
	return slices.DeleteFunc(runs, func(run runlog.Run) bool {
		return !at.owns(run) && !disk.Within(run.Repo, at.Common)
	}), nil
}

// owns reports whether a walk of this repository sees all that run can have left.
func (at location) owns(run runlog.Run) bool {
	return run.Torn() || run.Repo == at.dir || disk.Within(at.Common, run.Repo)
}
