package store

import (
	"context"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/providerlock"
)

// A Lesson is what a real install of a package did to a lock file.
type Lesson struct {
	Tool    string   `json:"tool"`    // as the lock file's header names it
	Program string   `json:"program"` // the base name that it ran under, if known
	Added   []string `json:"added"`
}

func (s *Store) lessonsPath(pkg Package, settings string, before []string) string {
	return filepath.Join(s.dirOf(pkg), "replay-"+digest(append([]string{settings}, before...)...)+".json")
}

// Lessons returns, one per tool, what was learnt under the settings from a
// lock file with the hashes before, and when.
func (s *Store) Lessons(pkg Package, settings string, before []string) ([]Lesson, time.Time) {
	path := s.lessonsPath(pkg, settings, before)
	lessons, _ := readRecord[[]Lesson](path)
	return slices.DeleteFunc(lessons, func(lesson Lesson) bool {
		return !providerlock.AreHashes(lesson.Added) || !slices.Contains(slices.Concat(before, lesson.Added), pkg.Digest.H1())
	}), tree.Modified(path)
}

// Learn stores a lesson with a stored package. Call it in [Store.WithoutPrune].
func (s *Store) Learn(ctx context.Context, pkg Package, settings string, before []string, lesson Lesson) error {
	return s.withPackage(ctx, pkg, func(context.Context) error {
		if tree.Modified(s.dirOf(pkg)).IsZero() {
			return nil // set aside since
		}
		lessons, _ := s.Lessons(pkg, settings, before)
		lessons = slices.DeleteFunc(lessons, func(old Lesson) bool { return old.Tool == lesson.Tool })
		return writeRecord(s.lessonsPath(pkg, settings, before), append(lessons, lesson))
	})
}

// Needs maps the names of the providers that a configuration turned out to
// need to their constraints.
type Needs map[string]string

func (s *Store) needsPath(config string) string { return s.path(configsDir, digest(config)+".json") }

// Needs returns what was remembered about a configuration.
func (s *Store) Needs(config string) (Needs, bool) { return readRecord[Needs](s.needsPath(config)) }

// RememberNeeds stores what a configuration needs.
func (s *Store) RememberNeeds(config string, needs Needs) error {
	return writeRecord(s.needsPath(config), needs)
}
