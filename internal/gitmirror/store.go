// Package gitmirror keeps bare mirrors, so that a repository's history crosses
// the network once for many clones and checkouts.
//
// No git ever runs in a mirror. Each use takes a loan: a private repository of
// hard links to the mirror's files. A loan that has learnt something replaces
// the mirror by rename. So a killed git leaves no lock and no partial pack in a
// mirror, and a mirror can be removed at any moment.
//
// The source is asked at every use, by the caller's own git, and the caller
// ends up with what the source named, in files that outlive the mirror. A clone
// shares the mirror's packs on the disk (layers.go). When the store fails, that is
// logged and the work is done without it.
//
// docs/formats/mirrors.md describes the directory.
package gitmirror

import (
	"context"
	"log/slog"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/procsafe/procsafe/internal/shelf"
)

// The prefix keeps a sweep from whatever else the directory holds.
const (
	turnsDir = "procsafe.turns"
	loansDir = "procsafe.loans"
)

// A Store is a directory of mirrors, which is made when it is first needed.
// Goroutines, processes and hosts may share it.
type Store struct {
	Dir string // absolute
	Log *slog.Logger
}

// Git runs git once and returns its standard output. Where the cause of a
// failure is known, the error wraps a gitfail.Cause.
type Git func(ctx context.Context, stdin string, args ...string) (stdout string, err error)

// A key says which mirror serves a source. A poor choice costs a download and
// never a wrong result, since the source alone says which commits are wanted.
type key struct {
	name string // host and path, with no credentials

	// family is shared by the repositories of one name on one host, which are
	// likely to be forks. They take turns, and a new one starts from another.
	family string

	// variant tells shallow mirrors from the full one, for which it is "".
	variant string
}

func newKey(url, variant string) key {
	name := sourceName(url)
	host, _, _ := strings.Cut(name, "/")
	return key{name: name, family: shelf.Digest(host, path.Base(name)), variant: variant}
}

// sourceName is the same for every spelling of a URL, whatever its protocol
// and credentials.
func sourceName(url string) string {
	_, name, hasScheme := strings.Cut(url, "://")
	if !hasScheme {
		name = url
	}
	name = name[strings.LastIndex(name, "@")+1:] // a password can hold a slash
	name, _, _ = strings.Cut(name, "?")
	if !hasScheme {
		name = strings.Replace(name, ":", "/", 1) // scp's form
	}
	return strings.TrimSuffix(path.Clean(strings.TrimSuffix(filepath.ToSlash(name), "/.git")), ".git")
}

func (k key) dirName() string { return k.family + "-" + shelf.Digest(k.name, k.variant) + ".git" }

var (
	mirrorName = regexp.MustCompile(`^[0-9a-f]{24}-[0-9a-f]{24}\.git$`)

	// familyPrefix begins the name of each mirror, turn and loan.
	familyPrefix = regexp.MustCompile(`^[0-9a-f]{24}`)
)

func (s Store) shelf() shelf.Shelf {
	return shelf.Shelf{Root: s.path(), Locks: s.path(turnsDir), Work: s.path(loansDir), Log: s.Log, Disposable: true}
}

func (s Store) path(elements ...string) string {
	return filepath.Join(s.Dir, filepath.Join(elements...))
}

// warn logs a failure of the store, which the caller goes on without.
func (s Store) warn(ctx context.Context, message string, k key, err error) {
	if err != nil && ctx.Err() == nil {
		s.Log.WarnContext(ctx, message, "path", s.path(k.dirName()), "error", err)
	}
}
