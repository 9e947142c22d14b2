package gitguard

import (
	"context"
	"strings"
)

const (
	symlinkMode = "120000"
	gitlinkMode = "160000"
)

// An entry is one path in a commit or the index. The zero entry is an absent path.
type entry struct{ mode, object string }

func (e entry) isFile() bool { return e.mode != "" && e.mode != gitlinkMode }

func (s *syncer) listCommit(ctx context.Context, t tree, commit string) (map[string]entry, error) {
	if commit == "" {
		return map[string]entry{}, nil
	}
	out, err := s.in(ctx, t, "ls-tree", "-r", "-z", commit)
	return parseEntries(out, 2), err
}

func (s *syncer) listIndex(ctx context.Context, t tree) (map[string]entry, error) {
	out, err := s.in(ctx, t, "ls-files", "--stage", "-z")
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

// listSparse returns the paths that a sparse checkout leaves out.
func (s *syncer) listSparse(ctx context.Context, t tree) (map[string]bool, error) {
	out, err := s.in(ctx, t, "ls-files", "-t", "-z")
	sparse := map[string]bool{}
	for _, record := range splitZ(out) {
		if name, ok := strings.CutPrefix(record, "S "); ok {
			sparse[name] = true
		}
	}
	return sparse, err
}
