package lockfile

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// maxRestarts ends the chase of a file that is never the same twice.
const maxRestarts = 10000

// A request is one call of Acquire or AcquireSlot.
type request struct {
	ctx       context.Context
	path      string
	opts      Options
	started   time.Time
	announced bool // OnWait has been called
}

func newRequest(ctx context.Context, path string, opts Options) *request {
	return &request{ctx: ctx, path: path, opts: opts, started: time.Now()}
}

// run calls take, and again whenever the file changed under it.
func (r *request) run(take func() (*Lock, error)) (*Lock, error) {
	path, err := absolute(r.path)
	if err != nil {
		return nil, annotate(`"`+r.path+`"`, err)
	}
	r.path = path
	for range maxRestarts {
		if err := r.ctx.Err(); err != nil {
			return nil, annotate(path, err)
		}
		lock, err := take()
		if !errors.Is(err, ErrReplaced) {
			return lock, annotate(path, explain(err))
		}
		r.opts.logger().DebugContext(r.ctx, "the lock file was replaced; taking the new one", "path", path)
	}
	return nil, annotate(path, errors.New("the file keeps changing: something replaces it, or its file system has no stable inode numbers"))
}

// lockFile takes the lock on the file that the path names now.
func (r *request) lockFile() (*Lock, error) {
	site, err := r.locate(r.path)
	if err != nil {
		return nil, err
	}
	if r.opts.NoWait {
		return r.lockNow(site)
	}
	w := newWaiter(r, site.id, site.openSide, site.holders)
	defer w.leave()
	lock, err := w.tryOrEnqueue(func() (*Lock, error) { return r.tryUnlessQueued(site) })
	if lock != nil || err != nil {
		return lock, err
	}
	if err := w.reachFront(site); err != nil {
		return nil, err
	}
	return w.lockAtFront(site)
}

func (r *request) locate(path string) (site, error) {
	site, err := locate(path, r.opts.logger())
	if err == nil && insideSectionOf(r.ctx, site.info) {
		err = ErrReentrant
	}
	return site, err
}

// try returns neither a lock nor an error if the lock is taken, as do all
// functions whose names start so.
func (r *request) try(site site) (*Lock, error) {
	return newClaim(site, r.opts).tryOnce()
}

func (r *request) tryUnlessQueued(site site) (*Lock, error) {
	claim := newClaim(site, r.opts)
	if len(claim.side.waiting()) > 0 {
		claim.side.close()
		return nil, nil
	}
	return claim.tryOnce()
}

// refusal adds to cause who is in the way.
func refusal(cause error, holders []record) error {
	switch len(holders) {
	case 0:
		return fmt.Errorf("held by %v: %w", Holder{}, cause)
	case 1:
		return fmt.Errorf("held by %v: %w", holders[0].Holder, cause)
	default:
		return fmt.Errorf("held by %v and %d more: %w", holders[0].Holder, len(holders)-1, cause)
	}
}
