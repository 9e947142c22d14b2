package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/procsafe/procsafe/internal/disk"
)

const (
	maxFileSize = 16 << 20

	// maxVisits ends a walk round a loop of links, or through more than a skip is worth.
	maxVisits = 200_000
)

// A part is some of the files of a snapshot.
type part struct {
	of   *snapshot
	role role

	// content is the same after a new checkout of the same files. touches is not, and so shows an
	// edit that was made and undone while the tool ran.
	content, touches sum
}

type sum struct{ hash.Hash }

func (s sum) add(facts ...string) { _, _ = fmt.Fprintf(s, "%q", facts) } // a hash takes every write
func (s sum) String() string      { return string(s.Sum(nil)) }

func newPart(of *snapshot, role role) *part {
	return &part{of: of, role: role, content: sum{sha256.New()}, touches: sum{sha256.New()}}
}

func (p *part) isUntouchedSince(old *part) bool {
	return p.content.String() == old.content.String() && p.touches.String() == old.touches.String()
}

func (p *part) note(facts ...string) { p.content.add(facts...) }

// stamp adds a file without reading it.
func (p *part) stamp(path string, stamp disk.Stamp) { p.note(path, describe(stamp)) }

func describe(s disk.Stamp) string {
	return fmt.Sprint(s.Inode, s.Size, s.Mode, s.Modified.UnixNano(), s.Changed.UnixNano())
}

// read adds a file by its content, and returns that. It may be absent.
func (p *part) read(path string) []byte {
	stamp, _ := follow(path) // the read meets the same fault
	text, err := disk.ReadLimited(path, maxFileSize)
	if disk.IsAbsent(err) || path == os.DevNull {
		return nil
	}
	p.of.fail(err)
	digest := sha256.Sum256(text)
	p.note(path, string(digest[:]))
	p.touches.add(path, describe(stamp))
	return text
}

// toolsFile matches configuration, override, variable, test, mock and query files, and the kinds that
// a later version may add. Saved plans and states lie beside them, and are no inputs.
var toolsFile = regexp.MustCompile(`(?i)\.(tf|tofu|tfvars)(\.json)?$|\.(tf|tofu)\w+\.hcl$|\.(tf|tofu)(test|mock|query)\.json$`)

// readDir adds the files that the tool reads in a module's directory.
func (p *part) readDir(dir string) {
	names, err := disk.List(dir)
	p.of.fail(err)
	p.note(dir, fmt.Sprint(disk.IsDir(dir)))
	for _, name := range names {
		if path := filepath.Join(dir, name); toolsFile.MatchString(name) && !disk.IsDir(path) {
			p.note(name) // a link to nothing fails an init
			p.read(path)
		}
	}
}

// walk adds the names at and below path, without git's own, and calls visit for each file. A link to a file
// counts as that file, and with linkedDirs so does one to a directory.
func (p *part) walk(path string, linkedDirs bool, visit func(path string, stamp disk.Stamp)) {
	if p.of.visited++; p.of.visited > maxVisits {
		p.of.fail(errors.New("there are too many files to look at"))
	}
	if p.of.err != nil {
		return
	}
	stamp, err := disk.Lstat(path)
	if err == nil && stamp.Mode&fs.ModeSymlink != 0 {
		target, _ := os.Readlink(path) // what it leads to is looked at too
		p.note(path, target)
		if stamp, err = follow(path); err != nil || stamp.Mode.IsDir() && !linkedDirs {
			return
		}
	}
	switch {
	case disk.IsAbsent(err):
	case err != nil:
		p.of.fail(err)
	case stamp.Mode.IsDir():
		p.note(path)
		entries, err := os.ReadDir(path)
		p.of.fail(err)
		for _, entry := range entries {
			if entry.Name() != ".git" {
				p.walk(filepath.Join(path, entry.Name()), linkedDirs, visit)
			}
		}
	default:
		visit(path, stamp)
	}
}

// follow stamps what path leads to.
func follow(path string) (disk.Stamp, error) {
	stamp, err := disk.Lstat(path)
	if err != nil || stamp.Mode&fs.ModeSymlink == 0 {
		return stamp, err
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return disk.Stamp{}, err
	}
	return disk.Lstat(target)
}
