package checkout

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
)

// This file finds the files that git would now write in another [style], and says which of them may be written again.

func (t Tree) mayMendStyle() bool { return t.Mode >= Discard && t.record.HasOldStyle }

func (s situation) isRestyled() bool {
	wanted := s.style.of(s.target)
	return s.style.of(s.head) != wanted || s.record.Style != "" && s.record.Style != wanted || s.mayMendStyle()
}

// hasForeignStyle looks at the files that another git has written, perhaps under other attributes or without Git LFS.
// If no Sync has recorded a style, that is all of them.
func (s situation) hasForeignStyle(ctx context.Context) (bool, error) {
	isAdopted := s.record.Style == ""
	for name, staged := range s.index {
		if isAdopted && s.Mode == Force && isStyleFile(name) { // it can name any filter
			return true, nil
		}
		if s.style.getsLFS && (isAdopted || staged.Changed().After(s.lastSync)) && s.files.isPointer(name) {
			return true, nil
		}
	}
	if !isAdopted || s.index == nil || s.MayBePartial() { // git would fetch each file outside the cone
		return false, nil
	}
	out, err := s.git(ctx, "ls-files", "--eol", "-z")
	return slices.ContainsFunc(splitZ(out), func(line string) bool {
		about, name, _ := strings.Cut(line, "\t") // "i/lf w/crlf attr/text eol=crlf"
		wrong := "w/crlf"
		if s.config.writesCRLF(about) {
			wrong = "w/lf"
		}
		if !strings.HasPrefix(about, "i/lf") || !strings.Contains(about, wrong) {
			return false
		}
		file, _ := s.files.stat(name)
		return s.mayHaveOldStyle(ctx, name, file)
	}), err
}

func (s settings) writesCRLF(attributes string) bool {
	if strings.Contains(attributes, "eol=") || strings.Contains(attributes, "attr/-text") {
		return strings.Contains(attributes, "eol=crlf")
	}
	auto := strings.ToLower(s.last("core.autocrlf"))
	return slices.Contains([]string{"true", "yes", "on", "1"}, auto) ||
		auto != "input" && s.last("core.eol") == "crlf" && strings.Contains(attributes, "attr/text")
}

// mayRestyle reports whether a file that cleans to HEAD's is to be written again.
func (p *planner) mayRestyle(ctx context.Context, name string, file disk.Stamp) bool {
	if !p.restyled || p.Mode == Force || p.Mode == Discard && p.isTracked(name) {
		return p.restyled
	}
	may := p.mayHaveOldStyle(ctx, name, file)
	p.leavesOldStyle = p.leavesOldStyle || !may
	return may
}

// mayHaveOldStyle wants a file that git has written, and can write again. With another size than git has noted, if it has,
// the line endings are a person's.
func (s situation) mayHaveOldStyle(ctx context.Context, name string, file disk.Stamp) bool {
	staged := s.index[name]
	isGits := staged.HasSize(file) || staged.HasSize(disk.Stamp{}) || s.mayBeHalfWritten(name, file)
	return isGits && !staged.Skipped && s.isRestorable(ctx, name, file, s.index.at(name))
}

// isRestorable reports whether git can bring back all of a file that cleans to the version. A filter can drop
// content on the way in, as one that strips a notebook's outputs does.
func (s situation) isRestorable(ctx context.Context, name string, file disk.Stamp, version entry) bool {
	idOf := func(content string) string {
		return hashBlob(strings.NewReader(content), int64(len(content)), len(version.object))
	}
	found := s.files.blobID(name, file, len(version.object))
	if found == version.object || s.isInLFS(name) {
		return true
	}
	content, err := disk.ReadLimited(s.files.full(name), recordLimit)
	isGits := s.index[name].HasSize(file) || s.mayBeHalfWritten(name, file)
	if err == nil && isGits && idOf(strings.ReplaceAll(string(content), "\r\n", "\n")) == version.object {
		return true
	}
	written, err := s.feed(ctx, "", "cat-file", "--filters", "--path="+name, version.object)
	return err == nil && idOf(written) == found
}

// isInLFS reports whether the repository's own store has a file's content.
func (s situation) isInLFS(name string) bool {
	store := filepath.Join(s.Common, "lfs", "objects")
	if !disk.Exists(store) { // most have none, and the hash reads the whole file
		return false
	}
	file, err := s.files.open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	id := hex.EncodeToString(hash.Sum(nil))
	return err == nil && disk.Exists(filepath.Join(store, id[:2], id[2:4], id))
}

// isPointer reports a file that stands for one in Git LFS.
func (v *view) isPointer(name string) bool {
	const shortest, longest = 100, 1024
	if file, exists := v.stat(name); !exists || !file.Mode.IsRegular() || file.Size <= shortest || file.Size >= longest {
		return false
	}
	content, _ := disk.ReadFile(v.full(name)) // git reports a file that it cannot read
	return strings.HasPrefix(string(content), "version https://git-lfs")
}
