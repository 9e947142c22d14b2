package main

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/mod/sumdb/dirhash"

	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/e2e/internal/registry"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	maxDescriptors = 32
	maxGoroutines  = 16
	maxMemory      = 50e6

	// smallFiles is the room for clones, records, journals and logs.
	smallFiles = 20e6
)

// A finding is one row of the table.
type finding struct {
	measure, required, figure string
	ok                        bool
}

func none(measure string, count int) finding {
	return finding{measure, "0", fmt.Sprint(count), count == 0}
}

func some(measure string, count int) finding {
	return finding{measure, "some", fmt.Sprint(count), count > 0}
}

func all(measure string, good, total int) finding {
	return finding{measure, "all", fmt.Sprintf("%d of %d", good, total), good == total && total > 0}
}

func within(measure string, value, limit int64) finding {
	return finding{measure, fmt.Sprint("at most ", limit), fmt.Sprint(value), 0 < value && value <= limit}
}

func megabytes(bytes int64) int64 { return (bytes + 1e6 - 1) / 1e6 }

// inspect lets one new runner do every job once, and looks at what is there.
func (w *world) inspect(ctx context.Context) ([]finding, error) {
	left := testkit.SettledProcesses(w.marker(), 30*time.Second)
	for _, pid := range marked(w.marker()) {
		killPID(pid)
	}
	final, err := w.startRunner(true)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = final.input.Close() })()
	if err := final.wait(); err != nil {
		return nil, err
	}

	// Each runner, and the orphan or the remains of the one before it, may hold
	// two providers, zipped and unzipped.
	provider := w.Registry.Archive(providers[0], registry.Native).Size
	atRest := int64(len(providers))*provider + smallFiles
	atWork := atRest + 2*runnerCount*4*provider

	sound, stored := w.checkPackages()
	counts, peak := w.tally.messages, w.tally.peak
	named, mostNamed := counts[releasedByName], 3+counts[lockReleased]/4
	return []finding{
		some("Jobs that planned during the faults", counts[jobPlanned]),
		{"Jobs that failed, also those killed or cancelled", "", fmt.Sprint(counts[jobFailed]), true},
		all("Roots that plan afterwards", counts[finalPlanned], cloneCount*rootCount),
		all("Clones that match their commit and pass fsck", w.soundClones(), cloneCount),
		none("Live git locks removed", countLines(w.stolenGitLocks())),
		none("Live state locks released", w.witness.stolenLocks()),
		{"Dead state locks that had to be named", "at most 3 plus a quarter", fmt.Sprintf("%d of %d", named, counts[lockReleased]), named <= mostNamed},
		all("Stored packages that match their hash", sound, stored),
		none("Processes left", len(left)),
		within("Disk at the peak, MB", megabytes(w.peakDisk), megabytes(atWork)),
		within("Disk afterwards, MB", megabytes(w.diskUse()), megabytes(atRest)),
		within("Descriptors of a runner between jobs", peak.Descriptors, maxDescriptors),
		within("Goroutines of a runner between jobs", peak.Goroutines, maxGoroutines),
		within("Memory of a runner, MB", megabytes(peak.Memory), megabytes(maxMemory)),
	}, ctx.Err()
}

func countLines(path string) int {
	text, _ := os.ReadFile(path) // it exists only once there is a line
	return bytes.Count(text, []byte("\n"))
}

func (w *world) soundClones() (sound int) {
	for i := range cloneCount {
		git := func(args ...string) bool {
			readOnly := []string{"--no-optional-locks", "--git-dir=.git", "-c", "diff.autoRefreshIndex=false"}
			out, err := gitrig.In(w.env).Run(w.clone(i), append(readOnly, args...)...)
			return err == nil && len(out) == 0
		}
		if git("diff", "--cached", "--name-only", w.orders.Revisions[0]) &&
			git("status", "--porcelain", "--untracked-files=no") && git("fsck", "--no-dangling") {
			sound++
		}
	}
	return sound
}

// checkPackages compares each package with what the registry published and, in
// procsafe's store, with the hash in its name.
func (w *world) checkPackages() (sound, stored int) {
	pattern := filepath.Join(w.cache(), registry.Host, "*", "*", "*", registry.Native)
	if w.orders.Design == withProcsafe {
		pattern = filepath.Join(w.cache(), "_procsafe", "packages", registry.Host, "*", "*", "*", registry.Native, "*", "files")
	}
	dirs, _ := filepath.Glob(pattern) // none found fails the check
	for _, dir := range dirs {
		hash, _ := dirhash.HashDir(dir, "", dirhash.Hash1) // an unreadable package matches nothing
		published := slices.ContainsFunc(providers, func(p registry.Package) bool { return w.Registry.Archive(p, registry.Native).H1 == hash })
		name, _ := hex.DecodeString(filepath.Base(filepath.Dir(dir)))
		if published && (w.orders.Design == withPlain || hash == "h1:"+base64.StdEncoding.EncodeToString(name)) {
			sound++
		}
	}
	return sound, len(dirs)
}

// diskUse counts a file once, however many workspaces link to it.
func (w *world) diskUse() (total int64) {
	counted := map[uint64]bool{}
	for _, dir := range []string{w.data(), w.Rig.TempDir()} {
		// Files come and go during the walk.
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if file, err := disk.Lstat(path); err == nil && !counted[file.Inode] {
				counted[file.Inode] = true
				total += file.Size
			}
			return nil
		})
	}
	return total
}
