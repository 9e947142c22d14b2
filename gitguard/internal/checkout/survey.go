package checkout

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/procsafe/procsafe/gitguard/internal/gitdir"
	"github.com/procsafe/procsafe/internal/disk"
)

// A survey is how a work tree differs from its index, as far as the mode cares: Keep looks at no file. It goes by
// the files' times and sizes, and what it cannot look at differs. It does not look into a submodule that
// has a repository.
type survey struct {
	differing map[string]bool // tracked paths; one outside the sparse cone differs if it has a file
	untracked []string        // under Force
}

// A directory is what the index has directly in one.
type directory struct {
	files []*gitdir.IndexEntry
	below []string // the names of directories
}

func takeSurvey(t Tree, entries []gitdir.IndexEntry) survey {
	found := survey{differing: map[string]bool{}}
	if t.Mode == Keep {
		return found
	}
	dirs := directoriesOf(entries)
	for _, staged := range entries {
		if staged.Mode == gitlinkMode && !hasRepository(filepath.Join(t.Dir, staged.Name)) {
			dirs[staged.Name] = cmp.Or(dirs[staged.Name], &directory{}) // a fresh clone has it empty
		}
	}
	queue, spared := make(chan string, len(dirs)), append(t.spared(), ".git")
	for name := range dirs {
		queue <- name
	}
	close(queue)
	var mu sync.Mutex
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			files := viewOf(t)
			for name := range queue {
				differing, others := dirs[name].compare(files, name, t.Mode == Force)
				if name == "." {
					others = slices.DeleteFunc(others, func(other string) bool { return slices.Contains(spared, other) })
				}
				mu.Lock()
				for _, file := range differing {
					found.differing[file] = true
				}
				for _, other := range others {
					found.untracked = append(found.untracked, path.Join(name, other))
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	return found
}

// hasRepository also believes a .git that is a file, or cannot be read: the submodule's own Sync deals with those.
func hasRepository(dir string) bool {
	layout, err := gitdir.Resolve(dir)
	return !errors.Is(err, gitdir.ErrNone) && (err != nil || layout.Complete() && !layout.Bare)
}

func directoriesOf(entries []gitdir.IndexEntry) map[string]*directory {
	dirs := map[string]*directory{".": {}}
	var add func(name string) *directory
	add = func(name string) *directory {
		if dirs[name] == nil {
			dirs[name] = &directory{}
			parent := add(path.Dir(name))
			parent.below = append(parent.below, path.Base(name))
		}
		return dirs[name]
	}
	for i := range entries {
		dir := dirs["."]
		if slash := strings.LastIndexByte(entries[i].Name, '/'); slash > 0 {
			dir = add(entries[i].Name[:slash])
		}
		dir.files = append(dir.files, &entries[i])
	}
	return dirs
}

// compare returns the paths of the tracked files that differ and, if asked, the names that the index lacks.
func (d *directory) compare(files *view, name string, listsOthers bool) (differing, others []string) {
	var dir *os.File
	err := fs.ErrNotExist // also for a link, which is not followed
	if files.hasDirectory(name) {
		if dir, err = os.Open(files.full(name)); err == nil {
			defer dir.Close()
		}
	}
	tracked := make(map[string]bool, len(d.files))
	for _, staged := range d.files {
		base, file, statErr := path.Base(staged.Name), disk.Stamp{}, err
		if tracked[base] = true; err == nil {
			file, statErr = disk.LstatIn(dir, base)
		}
		isAsIndexed := statErr == nil && staged.Describes(file)
		if staged.Skipped {
			isAsIndexed = disk.IsAbsent(statErr) && files.err == nil
		}
		if !isAsIndexed {
			differing = append(differing, staged.Name)
		}
	}
	if !listsOthers || disk.IsAbsent(err) {
		return differing, nil
	}
	listed, err := dir.ReadDir(-1)
	if err != nil {
		return differing, []string{"?"} // for git clean to say what is wrong
	}
	slices.Sort(d.below)
	for _, file := range listed {
		if _, holdsTracked := slices.BinarySearch(d.below, file.Name()); !tracked[file.Name()] && (!holdsTracked || !file.IsDir()) {
			others = append(others, file.Name())
		}
	}
	return differing, others
}
