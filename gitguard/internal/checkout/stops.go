package checkout

// This file tells what a stopped run has written from what a person has done since. It goes by when a file was
// written, and not by its change time: Kubernetes resets the group of every file as it mounts a volume for the next pod.

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitfail"
)

// A stop is a run that may have left files half-written.
type stop struct {
	since, until      time.Time // a zero until: nothing shows when it ended
	seenEnded         time.Time // when its runner found no git of it left, or zero
	indexed           time.Time // when the index was last written before it
	anyFile           bool      // it may have removed any file, and not only those in which its commits differ
	kind              stopKind
	sameCone          bool
	unstaged, removed []string
	inSubmodule       bool
	commits           []listing // that it went from and to
}

// A stopKind says how much is known of a run's end.
type stopKind int

const (
	// ownCheckout is a Sync's. The others are commands of the caller's, whose commits may be a person's, such as a
	// stash, and gone by now.
	ownCheckout stopKind = iota
	// orphaned had a runner that died first.
	orphaned
	// seenToFail was stopped, or gave up, before its runner's eyes. What it had merged is no result that the caller has accepted.
	seenToFail
	// warned exited 0, though it gave up on some files.
	warned
)

func kindOf(run Unfinished) stopKind {
	switch {
	case run.To != "":
		return ownCheckout
	case run.Until.IsZero():
		return orphaned
	case run.Succeeded:
		return warned
	}
	return seenToFail
}

func (s stop) hasExactEnd() bool { return s.kind == seenToFail || s.kind == warned }

// loadStops reads the commits of the unfinished runs in a tree.
func loadStops(ctx context.Context, t Tree, runs []Unfinished) (stops []stop, err error) {
	for _, run := range runs {
		s := stop{since: run.Since, until: endOf(t, run), seenEnded: run.Until, indexed: run.Index, kind: kindOf(run), inSubmodule: t.isSubmodule()}
		s.sameCone, s.unstaged, s.removed = run.SameCone || !run.AnyFile, run.Unstaged, run.Removed
		s.anyFile = run.AnyFile || run.From == "" && len(run.Revs) == 0
		for _, rev := range append([]string{run.From, run.To}, run.Revs...) {
			if rev == "" || strings.HasPrefix(rev, "-") { // it is from a file, and becomes an argument
				continue
			}
			// One that is not here was not checked out: a submodule may have been cut off in its fetch.
			if files, err := listCommit(ctx, t, rev); err == nil {
				s.commits = append(s.commits, files)
			} else if !saidNo(err) && CauseOf(err) != gitfail.UnknownRevision { // which a partial clone hears
				return nil, err
			}
		}
		stops = append(stops, s)
	}
	return stops, nil
}

// endOf returns the first sign that a run had stopped writing files. Git writes the index after them, and
// holds its lock until then, so that no reset, add or commit can come between. A command of the caller's, such as
// a pull or a rebase, makes such signs itself.
func endOf(t Tree, run Unfinished) time.Time {
	end := run.Until
	if run.To == "" {
		return end
	}
	for _, name := range []string{"index", "ORIG_HEAD", "COMMIT_EDITMSG"} {
		file, err := disk.Lstat(filepath.Join(t.Git, name))
		isLater := err == nil && !run.Since.IsZero() && file.Modified.After(run.Since.Add(2*disk.Tick)) && !file.Modified.Equal(run.Index)
		if isLater && (end.IsZero() || file.Modified.Before(end)) {
			end = file.Modified
		}
	}
	return end
}

// mayHaveWritten takes when git last saw the file whole. since is a tick early, so it can also
// precede the end of the checkout before. A rebase writes a file more than once, so an exact end says more.
func (s stop) mayHaveWritten(file disk.Stamp, seenWhole time.Time) bool {
	finishedByRun := !s.since.IsZero() && seenWhole.After(s.since) && seenWhole.After(s.indexed)
	if !s.hasExactEnd() && finishedByRun && file.Modified.After(seenWhole) {
		return false // someone has edited it since
	}
	return writtenSince(file, s.since) && (s.until.IsZero() || !file.Modified.After(s.until))
}

// mayHaveMerged reports a file that was last written while the run was surely at work. A merge or a stash writes
// content that no commit has.
func (s stop) mayHaveMerged(file disk.Stamp) bool {
	leftMerges := s.kind == seenToFail && !s.inSubmodule
	return leftMerges && file.Modified.After(s.since.Add(disk.Tick)) && !file.Modified.After(s.until)
}

// mayExplain reports whether a file can hold one of the run's versions because of the run. A command has either
// written it, or has moved HEAD on without it.
func (s stop) mayExplain(name string, file disk.Stamp) bool {
	if s.kind == ownCheckout || s.mayHaveWritten(file, time.Time{}) {
		return true
	}
	return s.kind == warned && !file.Modified.After(s.until) && s.changes(name)
}

// changes reports whether the run's commits differ in a path.
func (s stop) changes(name string) bool {
	return slices.ContainsFunc(s.commits, func(files listing) bool { return files[name] != s.commits[0][name] })
}

func (s stop) hasVersion(name string, version entry) bool {
	return slices.ContainsFunc(s.commits, func(files listing) bool { return files[name] == version })
}

// reaches reports whether the run had a reason to change a path from what HEAD has.
func (s stop) reaches(name string, inHead entry) bool {
	if s.kind == warned && !s.anyFile && !s.changes(name) {
		return false
	}
	return s.anyFile || s.differsFrom(name, inHead)
}

func (s stop) differsFrom(name string, version entry) bool {
	return slices.ContainsFunc(s.commits, func(files listing) bool { return files[name] != version })
}

// writtenSince does not believe a time in the future, as an archive can bring.
func writtenSince(file disk.Stamp, since time.Time) bool {
	return isSince(file.Modified, since) && isSince(file.Changed, since)
}

func isSince(fileTime, since time.Time) bool {
	if fileTime.Nanosecond() == 0 { // a file system that counts whole seconds
		since = since.Truncate(time.Second)
	}
	return !fileTime.Before(since)
}

// A kill, a full disk or a power cut spoils a file in whole blocks.
const smallestBlock = 512

// isRemnant reports whether a file can be an unfinished write of one of its versions.
func isRemnant(ctx context.Context, t Tree, v *view, name string, versions []entry) (bool, error) {
	file, err := v.open(name)
	if err != nil {
		return false, err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil || len(content) == 0 {
		return err == nil, err
	}
	for _, version := range versions {
		if !version.isFile() || version.mode == symlinkMode {
			continue
		}
		whole, err := t.feed(ctx, "", "cat-file", "--filters", "--path="+name, version.object)
		if err != nil || isStartOf(string(content), whole) {
			return err == nil, err
		}
	}
	return false, nil
}

// isStartOf wants each block right or never stored, and an end that is not like an edit's. The run may have had
// other attributes, so a whole file counts with either line ending.
func isStartOf(content, whole string) bool {
	if strings.ReplaceAll(content, "\r\n", "\n") == strings.ReplaceAll(whole, "\r\n", "\n") {
		return true
	}
	if len(content) > len(whole) || len(content) < len(whole) && len(content)%smallestBlock != 0 && strings.HasSuffix(content, "\n") {
		return false
	}
	for start := 0; start < len(content); start += smallestBlock {
		end := min(start+smallestBlock, len(content))
		if block := content[start:end]; block != whole[start:end] && strings.Trim(block, "\x00") != "" {
			return false
		}
	}
	return true
}
