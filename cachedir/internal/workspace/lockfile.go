package workspace

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/tf/hcl"
)

const (
	// LockName is the name of the file in a root module.
	LockName = ".terraform.lock.hcl"
	// maxLockSize is the size of the largest file that is read.
	maxLockSize = 4 << 20
)

// Addresses and versions become paths, and hashes go between quotes.
var (
	addressPattern = regexp.MustCompile(`^[a-z0-9][a-z0-9.:-]*/[a-z0-9][a-z0-9_-]*/[a-z0-9][a-z0-9_-]*$`)
	versionPattern = regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?$`)
	hashPattern    = regexp.MustCompile(`^[A-Za-z0-9]+:[ !#&-\[\]-~]*$`)
	headerPattern  = regexp.MustCompile(`^# This file is maintained automatically by "(\w+) init"`)
)

// A LockFile is a lock file. The zero LockFile is one that does not exist.
type LockFile struct {
	Text    string
	Entries map[string]LockEntry // by address, in lower case
}

// A LockEntry is one provider block.
type LockEntry struct {
	Version, Constraints string
	Hashes               []string // sorted, each once
	Disordered           bool     // the file has them otherwise, so the tool will rewrite it

	list hcl.Span // of the hashes, with the brackets
}

// ParseLock reads a lock file. It refuses whatever it does not wholly understand,
// since an entry that is missed would pass for a provider that is not locked.
func ParseLock(text string) (LockFile, error) {
	if len(text) > maxLockSize {
		return LockFile{}, errors.New("it is larger than 4 MiB")
	}
	blocks, err := hcl.File(text).Items()
	if err != nil {
		return LockFile{}, err
	}
	file := LockFile{Text: text, Entries: map[string]LockEntry{}}
	for i, block := range blocks {
		if err := file.add(block); err != nil {
			return LockFile{}, fmt.Errorf("block %d: %w", i+1, err)
		}
	}
	return file, nil
}

func (f LockFile) add(block hcl.Item) error {
	if !block.IsBlock || block.Name != "provider" || len(block.Labels) != 1 {
		return errors.New("it is not a provider block")
	}
	address := strings.Map(lowerASCII, block.Labels[0])
	if _, repeated := f.Entries[address]; repeated || !addressPattern.MatchString(address) {
		return errors.New("its address is repeated or not valid")
	}
	entry, err := parseEntry(block.Value)
	f.Entries[address] = entry
	return err
}

func lowerASCII(char rune) rune {
	if 'A' <= char && char <= 'Z' {
		return char - 'A' + 'a'
	}
	return char
}

func parseEntry(body hcl.Span) (LockEntry, error) {
	attributes, err := body.Items()
	if err != nil {
		return LockEntry{}, err
	}
	var entry LockEntry
	seen := map[string]bool{}
	for _, attribute := range attributes {
		understood := false
		switch attribute.Name {
		case "version":
			entry.Version, understood = attribute.Value.Literal()
		case "constraints":
			entry.Constraints, understood = attribute.Value.Literal()
		case "hashes":
			entry.Hashes, understood = attribute.Value.Literals()
			entry.list = attribute.Value
		}
		if !understood || attribute.IsBlock || seen[attribute.Name] {
			return LockEntry{}, errors.New("an attribute is unknown, repeated or not plain text")
		}
		seen[attribute.Name] = true
	}
	if !versionPattern.MatchString(entry.Version) || !AreHashes(entry.Hashes) {
		return LockEntry{}, errors.New("its version or a hash is not valid")
	}
	written := entry.Hashes
	entry.Hashes = Union(written)
	entry.Disordered = !slices.Equal(written, entry.Hashes)
	return entry, nil
}

// AreHashes reports whether each is scheme:value and needs no escaping.
func AreHashes(hashes []string) bool {
	return !slices.ContainsFunc(hashes, func(hash string) bool { return !hashPattern.MatchString(hash) })
}

// Tool returns the program that the header names, such as "tofu", or "".
func (f LockFile) Tool() string {
	if match := headerPattern.FindStringSubmatch(f.Text); match != nil {
		return match[1]
	}
	return ""
}

// HashesOf returns the hashes that the file holds for that version of a provider.
func (f LockFile) HashesOf(address, version string) []string {
	if entry := f.Entries[address]; entry.Version == version {
		return entry.Hashes
	}
	return nil
}

// Releases returns the hashes of each locked release, for this platform.
func (f LockFile) Releases() map[store.Release][]string {
	releases := map[store.Release][]string{}
	for address, entry := range f.Entries {
		releases[store.Release{Address: address, Version: entry.Version, Platform: store.Platform}] = entry.Hashes
	}
	return releases
}

// WithHashes returns the text with the lists of those providers replaced, in
// the tools' own layout and the order given. An entry with no list keeps none.
func (f LockFile) WithHashes(lists map[string][]string) string {
	var addresses []string
	for address := range lists {
		if f.Entries[address].list.Text != "" {
			addresses = append(addresses, address)
		}
	}
	slices.SortFunc(addresses, func(a, b string) int { return f.Entries[a].list.Offset - f.Entries[b].list.Offset })
	var text strings.Builder
	copied := 0
	for _, address := range addresses {
		old := f.Entries[address].list
		text.WriteString(f.Text[copied:old.Offset] + "[\n")
		for _, hash := range lists[address] {
			text.WriteString(`    "` + hash + "\",\n")
		}
		text.WriteString("  ]")
		copied = old.Offset + len(old.Text)
	}
	return text.String() + f.Text[copied:]
}

// Union returns the hashes of all the lists, sorted, each once.
func Union(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// Without returns the hashes that are not in the sorted list known.
func Without(hashes, known []string) []string {
	return slices.DeleteFunc(slices.Clone(hashes), func(hash string) bool {
		_, found := slices.BinarySearch(known, hash)
		return found
	})
}
