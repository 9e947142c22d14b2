package gitmirror

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
	"github.com/procsafe/procsafe/internal/shelf"
)

// manyPacks is where finding an object starts to take noticeably longer.
const manyPacks = 20

// quietly keeps the user's hooks and git's own maintenance out of the steps
// that a plain clone or fetch would not have.
var quietly = []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "gc.auto=0", "-c", "maintenance.auto=false"}

var objectID = regexp.MustCompile(`^([0-9a-fA-F]{40}|[0-9a-fA-F]{64})$`)

// A Fetch brings revisions of a source into an existing repository.
type Fetch struct {
	URL string

	// ForkOf is the source whose mirror is used. "" means URL's own.
	ForkOf string

	// Revs are names of refs, whole commit ids, or patterns such as refs/tags/*.
	Revs []string

	// Depth is that of git fetch. 0 means all history.
	Depth int

	// Into is the prefix of the refs that receive the revisions, with its last
	// slash. They tell the repository's next fetch what it already has.
	Into string

	// Source runs the git that asks the source. It is given a --git-dir, and
	// has the caller's configuration and credentials.
	Source Git

	// Repo runs git in the repository, with the file protocol allowed.
	Repo Git
}

// Fetch updates the mirror from the source, and the repository from the mirror,
// so that the caller's own fetch finds nothing left to download. That fetch has
// the last word: a failure here is only logged.
func (s Store) Fetch(ctx context.Context, f Fetch) {
	k := newKey(f.URL, "")
	if f.ForkOf != "" {
		k = newKey(f.ForkOf, "")
	}
	if f.Depth > 0 {
		k.variant = "shallow"
	}
	borrowed, err := f.try(ctx, s, k, nil)
	var cause gitfail.Cause
	if errors.As(err, &cause) && cause.External {
		s.Log.DebugContext(ctx, "fetching without the mirror", "path", s.path(k.dirName()), "error", err)
		return
	}
	if err != nil && borrowed && ctx.Err() == nil {
		// Reading a whole mirror costs too much to do without a reason.
		_, err = f.try(ctx, s, k, func(l *loan) error { return f.audit(ctx, l) })
	}
	s.warn(ctx, "fetching without the mirror", k, err)
}

// try reports whether it drew on a mirror, which may then be to blame.
func (f Fetch) try(ctx context.Context, s Store, k key, audit func(*loan) error) (borrowed bool, err error) {
	out, err := f.Repo(ctx, "", "rev-parse", "--show-object-format", "--is-shallow-repository")
	if err != nil {
		return false, err
	}
	hash, shallow, _ := strings.Cut(strings.TrimSpace(out), "\n")
	l, err := s.borrow(ctx, k, fmt.Sprint(sourceName(f.URL), f.Revs, f.Depth), audit)
	if err != nil {
		return false, err
	}
	defer l.close()
	if borrowed = !l.isEmpty(); !borrowed {
		err = makeRepository(l.repo(), hash)
	}
	if err == nil {
		err = l.turn.during(filepath.Join(l.repo(), "objects"), func() error { return f.askSource(ctx, l) })
	}
	if err != nil {
		return borrowed, err
	}
	s.warn(ctx, "could not update a mirror", k, f.publish(ctx, l))
	l.turn.release()
	return borrowed, f.deliver(ctx, l, shallow == "true")
}

func (f Fetch) inLoan(ctx context.Context, l *loan, args ...string) error {
	options := []string{"--git-dir", l.repo(), "-c", "fetch.unpackLimit=1", "-c", "core.logAllRefUpdates=false"}
	if disk.IsShared(l.dir) { // so that others can sweep what a killed git leaves
		options = append(options, "-c", "core.sharedRepository=group")
	}
	_, err := f.Source(ctx, "", slices.Concat(options, quietly, args)...)
	return err
}

var fetchCommand = []string{
	"fetch", "--quiet", "--update-shallow", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head",
}

// stored returns the prefix of the mirror's refs for one revision. Each has
// its own, so that branch a of one source and a/b of another cannot clash.
func (f Fetch) stored(rev string) string {
	return "refs/fetched/" + shelf.Digest(sourceName(f.URL), rev) + "/"
}

func (f Fetch) askSource(ctx context.Context, l *loan) error {
	depth := f.Depth
	if depth == 0 && slices.ContainsFunc(f.Revs, objectID.MatchString) {
		// Git does not ask for a commit that it has, unless it is told to deepen.
		// The source has to say that it still has it, and for this caller.
		depth = math.MaxInt32
	}
	var names, patterns []string
	for _, rev := range f.Revs {
		if strings.Contains(rev, "*") {
			patterns = append(patterns, "+"+rev+":"+f.stored(rev)+"*")
		} else {
			names = append(names, "+"+rev+":"+f.stored(rev)+"tip")
		}
	}
	fetch := func(prune string, refspecs []string) error {
		if len(refspecs) == 0 {
			return nil
		}
		return f.inLoan(ctx, l, slices.Concat(fetchCommand, depthOption(depth), []string{prune, "--", f.URL}, refspecs)...)
	}
	// Git would prune the ref of a short name such as main, and then fail to update it.
	if err := fetch("--no-prune", names); err != nil {
		return err
	}
	return fetch("--prune", patterns)
}

func depthOption(depth int) []string {
	if depth == 0 {
		return nil
	}
	return []string{"--depth=" + strconv.Itoa(depth)}
}

func (f Fetch) publish(ctx context.Context, l *loan) error {
	if err := f.inLoan(ctx, l, "pack-refs", "--all"); err != nil {
		return err
	}
	if packs, _ := fs.Glob(os.DirFS(l.repo()), "objects/pack/*.pack"); len(packs) > manyPacks { // the pattern is valid
		// Geometric, so that the large first pack is not written again.
		err := f.inLoan(ctx, l, "repack", "--geometric=2", "-d", "-n", "--quiet", "--no-write-bitmap-index")
		l.store.warn(ctx, "could not repack a mirror", l.key, err)
	}
	return l.publish(ctx, l.from.Files, history{})
}

// deliver fetches from the loan. Git hashes each object that it receives, so no
// damage gets through, and sends only those that the revisions lead to.
func (f Fetch) deliver(ctx context.Context, l *loan, isShallow bool) error {
	options := depthOption(f.Depth)
	if f.Depth == 0 && isShallow {
		options = []string{"--unshallow"}
	}
	args := slices.Concat(quietly, fetchCommand, options, []string{"--prune", "--", l.repo()})
	for i, rev := range f.Revs {
		args = append(args, "+"+f.stored(rev)+"*:"+f.Into+strconv.Itoa(i)+"/*")
	}
	_, err := f.Repo(ctx, "", args...)
	return err
}

// audit reads all of a loan, and checks that its history has no gap.
func (f Fetch) audit(ctx context.Context, l *loan) error {
	if err := l.from.verify(l.repo(), true); err != nil {
		return err
	}
	err := f.inLoan(ctx, l, "rev-list", "--quiet", "--objects", "--all")
	if errors.Is(err, gitfail.Corrupt) {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return err
}
