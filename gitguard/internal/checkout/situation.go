package checkout

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

// A situation is a work tree before a checkout.
type situation struct {
	Tree
	files        *view
	scope        *scope // the next three have only these paths
	head, target listing
	index        index
	indexStamp   disk.Stamp
	lastSync     time.Time // or zero
	stops        []stop
	sparse       sparseness

	// restyled means that git would write a file differently now, as after a change of line endings.
	restyled bool
	// isDropped marks a submodule that goes, and its index with it.
	isDropped bool
}

// observe reads the commits, the index and the records of stopped runs. The commit "" has no files.
func observe(ctx context.Context, t Tree, head, commit string, cone Cone) (s situation, err error) {
	s = situation{Tree: t, files: viewOf(t)}
	runs := t.Progress.stoppedIn(t)
	hasIndex, err := gitdir.HasIndex(t.Git)
	if err == nil && (len(runs) > 0 || !hasIndex) { // a git may have outlived its runner
		err = t.Guard.AwaitCheckouts(ctx, t.Git)
	}
	if err == nil && commit != "" {
		s.sparse, err = planSparseness(t, cone)
	}
	if err != nil {
		return s, err
	}
	var entries []gitdir.IndexEntry
	if hasIndex {
		if entries, err = readIndex(ctx, t); err != nil {
			return s, err
		}
		s.indexStamp, _ = disk.Lstat(filepath.Join(t.Git, "index")) // without it, every file is read
	} else if head != "" { // a clone that was killed, or a power cut, may have cut any file short
		runs = append(runs, Unfinished{To: head, AnyFile: true})
	}
	if s.stops, err = loadStops(ctx, t, runs); err != nil {
		return s, err
	}
	state, _ := loadUpkeep(t) // the flush reports it
	if s.lastSync = state.Flushed; !s.ownsIndex() {
		s.doubt()
	}
	last := t.record.Settled
	indexIsHead := last != nil && last.Commit == head && last.Exact && s.ownsIndex()
	if indexIsHead && len(runs) == 0 && commit != "" && !s.sparse.changes && t.record.Style != "" && !t.hasDoubts() {
		if s.scope, err = scopeOf(ctx, s, entries, head, commit); err != nil {
			return s, err
		}
		s.index = s.scope.narrow(s, entries, takeSurvey(t, entries))
		if s.head, s.target = s.scope.listings(s.index); !s.isRestyled() {
			return s, nil
		}
	}
	if s.scope, s.index = nil, nil; hasIndex {
		s.index = indexOf(entries)
	}
	if s.head = s.index.listing(); !indexIsHead {
		s.head, err = listCommit(ctx, t, head)
	}
	if s.target = s.head; commit != head && err == nil {
		s.target, err = listCommit(ctx, t, commit)
	}
	if s.restyled = s.isRestyled(); !s.restyled && err == nil && commit != "" && !s.ownsIndex() {
		s.restyled, err = s.hasForeignStyle(ctx)
	}
	return s, err
}

// afterwards returns the index that the checkout has left, and the situation with a scope that covers it.
func (s situation) afterwards(ctx context.Context, entries []gitdir.IndexEntry, found survey, commit string) (situation, index, error) {
	var err error
	if s.scope != nil && !s.scope.leftTheRest(entries) {
		s.scope = nil
		s.target, err = listCommit(ctx, s.Tree, commit)
	}
	staged := s.scope.narrow(s, entries, found)
	if s.scope != nil { // more may have come into it
		_, s.target = s.scope.listings(staged)
	}
	return s, staged, err
}

// wanted returns what the work tree is to have at a path.
func (s situation) wanted(name string) entry {
	if !s.sparse.cone.holds(name) {
		return entry{}
	}
	return s.target[name]
}

// isAsIndexed reports whether a file is surely what the index has. One that was changed in the instant in
// which the index was written can have kept its times.
func (s situation) isAsIndexed(name string, file disk.Stamp) bool {
	staged, has := s.index[name]
	return has && staged.Describes(file) && (file.Modified.Before(s.indexStamp.Modified) || s.ownsIndex())
}

// doubt marks the files that are staged after the last Sync; see [record].
func (s situation) doubt() { s.record.Doubted = cmp.Or(s.record.Doubted, s.lastSync) }

func (s situation) ownsIndex() bool {
	return s.record.Settled != nil && s.record.Settled.Index == shelf.Digest(stampText(s.indexStamp)) && s.indexStamp.Changed.Nanosecond() != 0
}

// wasReached reports whether a stopped run had a reason to change the path.
func (s situation) wasReached(name string) bool {
	return slices.ContainsFunc(s.stops, func(run stop) bool { return run.reaches(name, s.head[name]) })
}

// wasUntracked reports a path that a person has taken out of the index, as by git rm --cached.
func (s situation) wasUntracked(name string) bool {
	return s.Mode != Force && s.index != nil && s.index.at(name) == entry{} && !s.mayHaveBeenRestaged(name)
}

// mayHaveBeenRestaged reports whether a stopped run can have changed the path's entry in the index. Git stages a file
// after it has written or removed it, so where a person may have written the index since, the file tells whose entry it is.
func (s situation) mayHaveBeenRestaged(name string) bool {
	file, exists := s.files.stat(name)
	return slices.ContainsFunc(s.stops, func(run stop) bool {
		wroteIndexLast := !run.seenEnded.IsZero() && !s.indexStamp.Modified.After(run.seenEnded)
		wroteFile := !exists || file.Mode.IsDir() || s.index.at(name) != entry{} && run.mayHaveWritten(file, time.Time{})
		// A file that was written again tells nothing. The index is then a killed run's, unless another git came first.
		mayBeLastAct := run.seenEnded.IsZero() && (run.until.IsZero() || run.until.Equal(s.indexStamp.Modified))
		isRewritten := mayBeLastAct && file.Modified.After(s.indexStamp.Modified)
		mayHaveStaged := !s.indexStamp.Modified.Equal(run.indexed) && (wroteIndexLast || wroteFile || isRewritten)
		return run.reaches(name, s.head[name]) && (s.index == nil || mayHaveStaged)
	})
}

// mayBeHalfWritten reports whether the file was last changed during a stopped run.
func (s situation) mayBeHalfWritten(name string, file disk.Stamp) bool {
	return slices.ContainsFunc(s.stops, func(run stop) bool {
		return run.reaches(name, s.head[name]) && run.mayHaveWritten(file, s.index[name].Changed())
	})
}

// stoppedVersions returns what the stopped runs' commits have at a path, if they can explain its file.
func (s situation) stoppedVersions(name string) (versions []entry) {
	file, exists := s.files.stat(name)
	for _, run := range s.stops {
		if exists && !file.Mode.IsDir() && !run.mayExplain(name, file) {
			continue
		}
		for _, files := range run.commits {
			versions = append(versions, files[name])
		}
	}
	return versions
}
