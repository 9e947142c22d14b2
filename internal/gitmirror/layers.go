package gitmirror

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

const (
	packDir = "objects/pack"
	// packMode is what git gives to a pack, before the umask.
	packMode = 0o444
)

// A history says what is in the packs of a mirror that was made from a clone, so that another clone can
// take them unread and still get no object that its source has dropped, or never had.
type history struct {
	Refs   string  `json:"refs"` // a digest of the clone's refs, which lead to all that is in the layers
	Layers []layer `json:"layers"`
}

// A layer holds what its tips lead to and the layers before it lack. It holds nothing that neither
// its tips nor theirs lead to.
type layer struct {
	Tips  []string `json:"tips"`
	Packs []string `json:"packs"` // each is the hash in a file's name
}

// has reports whether a file of the directory of packs belongs to the layers.
func (h history) has(file string) bool {
	hash, _, _ := strings.Cut(strings.TrimPrefix(path.Base(file), "pack-"), ".")
	return slices.ContainsFunc(h.Layers, func(l layer) bool { return slices.Contains(l.Packs, hash) })
}

func (h history) tips() (tips []string) {
	for _, l := range h.Layers {
		tips = append(tips, l.Tips...)
	}
	return tips
}

// refs are those of a clone.
type refs struct {
	head   []string // its commit, unless the source's HEAD names no branch that exists
	tips   []string // what the others point to
	packed string   // those others, in the form of a packed-refs file
}

func (r refs) digest() string { return shelf.Digest(append([]string{r.packed}, r.head...)...) }

func (c Clone) refs(ctx context.Context) (r refs, err error) {
	out, err := c.git(ctx, "", "show-ref", "--head")
	var packed strings.Builder
	for line := range strings.Lines(out) {
		if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); name == "HEAD" {
			r.head = []string{id}
		} else {
			r.tips = append(r.tips, id)
			packed.WriteString(line)
		}
	}
	r.packed = packed.String()
	return r, err
}

// reachableLayers returns the first layers of the loan, as far as the clone's refs lead to all that is in them.
func (c Clone) reachableLayers(ctx context.Context, l *loan) (kept history, err error) {
	// In a shallow repository, a commit does not stand for all its ancestors.
	if disk.Exists(filepath.Join(c.gitDir(), shallowFile)) || disk.Exists(filepath.Join(l.repo(), shallowFile)) {
		return kept, nil
	}
	layers := l.from.History.Layers
	if len(layers) > manyPacks {
		layers = layers[:1] // the others are merged
	}
	for _, next := range layers {
		dropped, err := c.git(ctx, lines("", next.Tips), "rev-list", "--objects", "--max-count=1", "--stdin", "--not", "--all")
		if err != nil || dropped != "" {
			return kept, err
		}
		kept.Layers = append(kept.Layers, next)
	}
	return kept, nil
}

// addLayers packs what the refs lead to and h lacks, and fails if any of that is missing. The default
// branch gets a layer of its own: other branches come and go, and the end of one must not have the
// bulk of the history written again.
func (c Clone) addLayers(ctx context.Context, h history, r refs) (history, error) {
	if partial, _ := fs.Glob(os.DirFS(c.packDir()), "*.promisor"); len(partial) > 0 { // the pattern is valid
		return h, errors.New("the user's configuration has made it a partial clone")
	}
	for _, tips := range [][]string{r.head, r.tips} {
		known := h.tips()
		if tips = without(tips, known); len(tips) == 0 {
			continue
		}
		// The source has chosen the deltas, so none is searched for.
		written, err := c.git(ctx, lines("", tips)+lines("^", known), "pack-objects", "--revs", "--quiet", "--non-empty",
			"--delta-base-offset", "--window=0", filepath.Join(c.packDir(), "pack"))
		if err != nil {
			return h, err
		}
		if written != "" {
			h.Layers = append(h.Layers, layer{Tips: tips, Packs: strings.Fields(written)})
		}
	}
	h.Refs = r.digest()
	return h, nil
}

func (c Clone) packDir() string { return filepath.Join(c.gitDir(), filepath.FromSlash(packDir)) }

// dropOtherPacks removes what was downloaded, once the layers have it.
func (c Clone) dropOtherPacks(h history) error {
	names, err := disk.List(c.packDir())
	for _, name := range slices.DeleteFunc(names, h.has) {
		err = errors.Join(err, os.Remove(filepath.Join(c.packDir(), name)))
	}
	return err
}

// without returns each id once, unless it is known.
func without(ids, known []string) []string {
	known = slices.Sorted(slices.Values(known))
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ids))), func(id string) bool {
		_, found := slices.BinarySearch(known, id)
		return found
	})
}

func lines(prefix string, ids []string) string {
	var text strings.Builder
	for _, id := range ids {
		text.WriteString(prefix + id + "\n")
	}
	return text.String()
}

// takePacks gives the clone the loan's files of these layers, and returns their records.
func (c Clone) takePacks(l *loan, h history) (taken []file, err error) {
	for _, f := range l.from.Files {
		if !h.has(f.Path) {
			continue
		}
		_ = os.Remove(f.in(c.gitDir())) // the source may have sent the very same pack
		if err := disk.Alias(f.in(l.repo()), f.in(c.gitDir()), packMode); err != nil {
			return nil, err
		}
		taken = append(taken, f)
	}
	return taken, nil
}
