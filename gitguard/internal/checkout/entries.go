package checkout

import (
	"context"
	"slices"
	"strings"
)

const (
	symlinkMode = "120000"
	gitlinkMode = "160000"
)

// An entry is one path in a commit or the index. The zero entry is an absent path.
type entry struct{ mode, object string }

func (e entry) isFile() bool { return e.mode != "" && e.mode != gitlinkMode }

// A change is a path as HEAD has it, and as another commit has.
type change struct {
	path        string
	head, other entry
}

func listCommit(ctx context.Context, t Tree, commit string) (map[string]entry, error) {
	if commit == "" {
		return map[string]entry{}, nil
	}
	out, err := t.git(ctx, "ls-tree", "-r", "-z", commit)
	return parseEntries(out, 2), err
}

func listIndex(ctx context.Context, t Tree) (map[string]entry, error) {
	out, err := t.git(ctx, "ls-files", "--stage", "-z")
	return parseEntries(out, 1), err
}

// parseEntries reads records of three fields, a tab and a path.
func parseEntries(out string, objectField int) map[string]entry {
	entries := map[string]entry{}
	for _, record := range splitZ(out) {
		about, name, _ := strings.Cut(record, "\t")
		if fields := strings.Fields(about); len(fields) == 3 {
			entries[name] = entry{mode: fields[0], object: fields[objectField]}
		}
	}
	return entries
}

// listChanges returns the paths that differ. A head of "" has none.
func listChanges(ctx context.Context, t Tree, head, other string) (changes []change, err error) {
	if head == other {
		return nil, nil
	}
	if head == "" {
		files, err := listCommit(ctx, t, other)
		for name, file := range files {
			changes = append(changes, change{path: name, other: file})
		}
		return changes, err
	}
	out, err := t.git(ctx, "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", head, other, "--")
	entryOf := func(mode, object string) entry {
		if mode == "000000" {
			return entry{}
		}
		return entry{mode, object}
	}
	for record := range slices.Chunk(splitZ(out), 2) {
		if f := strings.Fields(strings.TrimPrefix(record[0], ":")); len(f) == 5 && len(record) == 2 {
			changes = append(changes, change{record[1], entryOf(f[0], f[2]), entryOf(f[1], f[3])})
		}
	}
	return changes, err
}

// A flagged is a path in the index, with the flags that keep git from looking at it.
type flagged struct {
	path                     string
	skipped, assumeUnchanged bool
}

func listFlags(ctx context.Context, t Tree) ([]flagged, error) {
	out, err := t.git(ctx, "ls-files", "-v", "-z")
	records := splitZ(out)
	flags := make([]flagged, 0, len(records))
	for _, record := range records {
		if tag, name, ok := strings.Cut(record, " "); ok {
			flags = append(flags, flagged{name, tag == "S" || tag == "s", tag >= "a"})
		}
	}
	return flags, err
}

// hiddenIn returns the paths whose flags the cone does not explain.
func (c Cone) hiddenIn(flags []flagged) (hidden []string) {
	for _, file := range flags {
		if file.assumeUnchanged || file.skipped && c.holds(file.path) {
			hidden = append(hidden, file.path)
		}
	}
	return hidden
}

// listRefs maps the refs below a prefix, without it, to their objects. It reads no object.
func listRefs(ctx context.Context, t Tree, prefix string) (map[string]string, error) {
	out, err := t.git(ctx, "for-each-ref", "--format=%(refname) %(objectname)", prefix)
	refs := map[string]string{}
	for line := range strings.Lines(out) {
		name, object, _ := strings.Cut(strings.TrimSpace(line), " ")
		refs[strings.TrimPrefix(name, prefix)] = object
	}
	return refs, err
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}
