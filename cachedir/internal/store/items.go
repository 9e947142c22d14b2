package store

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitmirror"
	"github.com/procsafe/procsafe/lockfile"
)

// A Kind is a kind of [Item].
type Kind string

// The kinds.
const (
	KindProvider Kind = "provider"
	KindEntry    Kind = "entry"
	KindModule   Kind = "module"
)

// An Item is something that the store keeps until it is pruned.
type Item struct {
	Kind    Kind
	Name    string
	Size    int64
	LastUse time.Time // zero if it has gone
	InUse   bool

	dir        string
	id         string // of a package or an entry
	superseded bool   // an entry that was invalidated
	mirror     gitmirror.Mirror
}

func (e Entry) item() Item {
	return Item{Kind: KindEntry, Name: e.name, dir: e.dir(), id: e.id}
}

// items sets InUse only for modules, and for packages with hard links. After an error there may be more.
func (s *Store) items() (items []Item, err error) {
	ids, packagesErr := tree.Leaves(s.path(packagesDir), SlotDepth+1)
	for _, id := range ids {
		if pkg, ok := parsePackage(id); ok {
			items = append(items, Item{Kind: KindProvider, Name: pkg.String(), dir: s.dirOf(pkg), id: id, InUse: tree.IsLinked(s.Files(pkg))})
		}
	}
	ids, entriesErr := disk.List(s.path(entriesDir))
	for _, id := range ids {
		entry := Entry{store: s, name: entriesDir + "/" + id, id: id}
		if key, err := readFile(filepath.Join(entry.dir(), keyFile)); err == nil {
			entry.name = withoutCredentials(string(key))
		}
		item := entry.item()
		hash, _, _ := strings.Cut(id, "-")
		current, err := s.currentID(hash)
		item.superseded = err == nil && current != id
		items = append(items, item)
	}
	for i, item := range items {
		var timeErr, sizeErr error
		items[i].LastUse, timeErr = disk.ModTime(item.dir)
		items[i].Size, sizeErr = disk.Measure(filepath.Join(item.dir, filesDir))
		err = errors.Join(err, timeErr, sizeErr)
	}
	mirrors, mirrorsErr := s.Mirrors().List()
	for _, m := range mirrors {
		items = append(items, Item{Kind: KindModule, Name: m.Name, Size: m.Size, LastUse: m.LastUse, InUse: m.InUse, mirror: m})
	}
	items = slices.DeleteFunc(items, func(item Item) bool { return item.LastUse.IsZero() })
	return items, errors.Join(err, packagesErr, entriesErr, mirrorsErr)
}

// List returns all items, and takes no lock.
func (s *Store) List() ([]Item, error) {
	items, itemsErr := s.items()
	linked, err := s.inUse(time.Now().Add(-foreignLifetime), false)
	for i, item := range items {
		switch item.Kind {
		case KindProvider:
			items[i].InUse = item.InUse || linked[item.id]
		case KindEntry:
			status, inspectErr := lockfile.Inspect(s.path(locksDir, string(Entry{id: item.id}.holdKey())))
			items[i].InUse, err = status.Held, errors.Join(err, inspectErr)
		case KindModule:
		}
	}
	return items, errors.Join(itemsErr, err)
}
