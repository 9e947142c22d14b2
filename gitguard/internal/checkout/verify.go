package checkout

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/bounded"
	"github.com/procsafe/procsafe/internal/filestamp"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// ErrIncomplete means that git ended well and the files are not the commit's.
var ErrIncomplete = gitfail.Cause{
	Text: "git did not write the whole commit: check that the disk has room and can be written, and that no hook changes tracked files",
}

// verify checks that HEAD is the commit, and that its files are in the work
// tree: git checkout exits 0 even if it could not write or remove some. Under
// Keep, a file that the checkout had no reason to write may hold an edit.
func verify(ctx context.Context, t Tree, w Written) error {
	if head, err := t.commitOf(ctx, "HEAD"); err != nil {
		return err
	} else if head != w.To {
		return gitfail.Cause{Text: "another git moved HEAD meanwhile", Remedy: gitfail.Retry, External: true}
	}
	wrong, err := wrongFiles(ctx, t, w)
	if err == nil && len(wrong) > 0 {
		err = fmt.Errorf("%q and %d more are wrong, since %w", wrong[0], len(wrong)-1, ErrIncomplete)
	}
	return err
}

func wrongFiles(ctx context.Context, t Tree, w Written) (wrong []string, err error) {
	due := map[string]change{}
	for _, c := range w.changes {
		due[c.path] = c
		// Git forgets a file that it could not remove, and Terraform would still read it.
		if c.head.isFile() && c.other == (entry{}) {
			if left, err := isVersion(ctx, t, c.path, c.head); err != nil {
				return nil, err
			} else if left {
				wrong = append(wrong, c.path)
			}
		}
	}
	if t.Mode >= Discard {
		flags, err := listFlags(ctx, t)
		if err != nil {
			return nil, err
		}
		wrong = append(wrong, w.sparse.cone.hiddenIn(flags)...)
	} else if !w.AnyFile && len(w.changes) <= fewFiles && !slices.ContainsFunc(w.changes, func(c change) bool { return c.other.isFile() && !holdsBlob(t, c.path, c.other) }) {
		return wrong, nil
	}
	// The index holds the size and times only of a file that git wrote to its end.
	out, err := t.git(ctx, "diff-index", "--name-only", "-z", "--ignore-submodules", w.To, "--")
	if out == "" || err != nil {
		return wrong, err
	}
	files, err := listCommit(ctx, t, w.To)
	if err != nil {
		return nil, err
	}
	for _, name := range splitZ(out) {
		c, isDue := due[name]
		if !isDue {
			c = change{path: name, head: files[name], other: files[name]}
		}
		if t.Mode == Keep && (!isDue && !w.AnyFile || !c.other.isFile()) {
			continue
		}
		if right, err := isRight(ctx, t, w, c); err != nil {
			return nil, err
		} else if !right {
			wrong = append(wrong, name)
		}
	}
	return wrong, nil
}

// Reading so many small files costs less than git's look at a large tree.
const (
	fewFiles  = 500
	smallFile = 256 << 10
)

// holdsBlob reports whether a file is byte for byte the version. One that a
// filter has converted is not, and git then has to judge it.
func holdsBlob(t Tree, name string, version entry) bool {
	info, full, _ := lstatInTree(t, name)
	if info == nil || !info.Mode().IsRegular() || version.mode == symlinkMode {
		return false
	}
	content, err := bounded.ReadFile(full, smallFile)
	blob := append(fmt.Appendf(nil, "blob %d\x00", len(content)), content...)
	return err == nil && (version.object == fmt.Sprintf("%x", sha1.Sum(blob)) || version.object == fmt.Sprintf("%x", sha256.Sum256(blob)))
}

// isRight takes a closer look at a file that git calls changed. Git also says
// that of one whose line ends do not fit its attributes.
func isRight(ctx context.Context, t Tree, w Written, c change) (bool, error) {
	if same, err := isVersion(ctx, t, c.path, c.other); same || err != nil {
		return same, err
	}
	info, full, err := lstatInTree(t, c.path)
	if info == nil || t.Mode >= Discard {
		return false, err
	}
	stamp, err := filestamp.Of(full)
	if err != nil {
		return false, err
	}
	if !changedSince(stamp, w.Since) || info.IsDir() { // an edit that git carried over, unless it is the old version
		stale, err := isVersion(ctx, t, c.path, c.head)
		return !stale && err == nil, err
	}
	content, err := readInTree(t, c.path)
	if err != nil {
		return false, err
	}
	whole, err := contentOf(ctx, t, c.path, c.other)
	if err != nil || !strings.HasPrefix(whole, content) {
		return err == nil && c.head == c.other, err
	}
	// Here it is known to be cut short. The next Sync could take it for an edit.
	return false, gitdir.RemoveBelow(t.Dir, full, (*os.Root).Remove)
}

// Finish verifies a checkout and makes it survive a power cut, and only then
// forgets that it was in progress.
func Finish(ctx context.Context, t Tree, w Written) error {
	flush, err := planFlush(ctx, t, w)
	if err != nil {
		return err
	}
	// One waits for the disk while the other reads the tree.
	var flushing sync.WaitGroup
	var flushErr error
	flushing.Go(func() { flushErr = flush() })
	defer flushing.Wait()
	err = verify(ctx, t, w)
	if flushing.Wait(); err != nil || flushErr != nil {
		return cmp.Or(err, flushErr)
	}
	if err = w.sparse.finish(t); err == nil && w.sparse.changes {
		err = Flush(ctx, t)
	}
	if err != nil {
		return err
	}
	return t.Progress.finish(t)
}
