package gitmirror

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
)

const (
	formatVersion = 1
	manifestFile  = "procsafe.json"
	manifestLimit = 16 << 20
	refsFile      = "packed-refs"
	shallowFile   = "shallow"
)

// errDamaged means that a mirror was read and is not what was published. One
// that could not be read gives another error, and is not replaced.
var errDamaged = errors.New("the mirror is damaged")

// A manifest lists a mirror's files. Git trusts the packs that it has, and a
// checkout can exit 0 after it failed to read one, so the store checks them.
type manifest struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	Files   []file `json:"files"`

	// History is zero unless the mirror was made from a clone, and its packs were flushed.
	History history `json:"history,omitzero"`
}

type file struct {
	Path     string `json:"path"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"` // nanoseconds since 1970
	CRC      uint32 `json:"crc32c"`

	Mode fs.FileMode `json:"mode,omitempty"` // of a file that clones share

	// Checked is when a large pack that clones share last matched its CRC, in seconds since 1970.
	Checked int64 `json:"checked,omitempty"`
}

const (
	// smallPack is read in less time than a git takes to start.
	smallPack = 8 << 20
	// trustLargePack lets the inits of one job share one reading of a large pack.
	trustLargePack = 10 * time.Minute
)

// isDue reports whether to read a shared pack whose size and time are as recorded. A checkout reads only
// the objects that it needs, so damage to the rest of the history would reach each new clone unseen.
func (f file) isDue(now time.Time) bool {
	return f.Size <= smallPack || now.Sub(time.Unix(f.Checked, 0)).Abs() > trustLargePack
}

// noteCheck leaves a small file's record as it is, or else each clone would write the manifest.
func (f *file) noteCheck(now time.Time) {
	if f.Size > smallPack {
		f.Checked = now.Unix()
	}
}

// keptPath matches all that a mirror keeps of a repository. Its config, logs
// and FETCH_HEAD can hold a URL with a password.
var keptPath = regexp.MustCompile(`^(packed-refs|shallow|objects/pack/pack-[0-9a-f]+\.(pack|idx)|objects/[0-9a-f]{2}/[0-9a-f]+)$`)

func readManifest(mirror string) (manifest, error) {
	path := filepath.Join(mirror, manifestFile)
	data, err := disk.ReadLimited(path, manifestLimit)
	if err != nil {
		return manifest{}, asDamage(err)
	}
	m, _, err := disk.Decode[manifest](path, data, formatVersion)
	if err != nil {
		return manifest{}, err
	}
	isForeign := func(f file) bool { return !keptPath.MatchString(f.Path) }
	if len(m.Files) == 0 || slices.ContainsFunc(m.Files, isForeign) {
		return manifest{}, fmt.Errorf("%w: %s is torn", errDamaged, path)
	}
	return m, nil
}

// asDamage marks the errors which show that a file is not there as a file.
func asDamage(err error) error {
	signs := []error{fs.ErrNotExist, syscall.ENOTDIR, syscall.ELOOP, syscall.ESTALE, disk.ErrNotRegular, disk.ErrTooLarge}
	for _, sign := range signs {
		if errors.Is(err, sign) {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
	}
	return err
}

func (f file) in(repo string) string { return filepath.Join(repo, filepath.FromSlash(f.Path)) }

func (f file) sameContent(other file) bool {
	return f.Path == other.Path && f.Size == other.Size && f.CRC == other.CRC
}

// verify compares the files in repo with their records. Unless thorough, it does not read the packs,
// in which git itself notices damage to an object that it needs. In an index or a ref it may not.
func (m manifest) verify(repo string, thorough bool) error {
	for _, f := range m.Files {
		if _, err := f.check(repo, thorough || !strings.HasSuffix(f.Path, ".pack")); err != nil {
			return err
		}
	}
	return nil
}

// check compares the file in repo with the record, and returns its time. Unless thorough, it does
// not read a file whose size and time are as recorded.
func (f file) check(repo string, thorough bool) (modified int64, err error) {
	info, err := os.Lstat(f.in(repo))
	if err != nil {
		return 0, asDamage(err)
	}
	modified = info.ModTime().UnixNano()
	intact := info.Mode().IsRegular() && info.Size() == f.Size
	if intact && (thorough || modified != f.Modified) {
		sum, err := checksum(f.in(repo))
		if err != nil {
			return 0, asDamage(err)
		}
		intact = sum == f.CRC
	}
	if !intact {
		return 0, fmt.Errorf("%w: %s has changed", errDamaged, f.Path)
	}
	return modified, nil
}

func checksum(path string) (uint32, error) {
	in, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer in.Close()
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	_, err = io.Copy(sum, in)
	return sum.Sum32(), err
}

// keptFiles returns the paths in repo that match keptPath, sorted.
func keptFiles(repo string) (paths []string, err error) {
	err = fs.WalkDir(os.DirFS(repo), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && keptPath.MatchString(path) {
			paths = append(paths, path)
		}
		return err
	})
	return paths, err
}

// describe records the files of repo. Git never changes an object's file, so
// one that is known keeps its record: damage to it is not signed off as good.
func describe(repo string, known []file) ([]file, error) {
	paths, err := keptFiles(repo)
	if err != nil {
		return nil, err
	}
	files := make([]file, len(paths))
	for i, path := range paths {
		if at := slices.IndexFunc(known, func(f file) bool { return f.Path == path && isObject(path) }); at >= 0 {
			files[i] = known[at]
		} else if files[i], err = describeNew(repo, path); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func describeNew(repo, path string) (file, error) {
	f := file{Path: path}
	info, err := os.Stat(f.in(repo))
	if err != nil {
		return f, err
	}
	if info.Mode()&0o200 == 0 { // Linux lets other users link only to a file that they may write
		_ = os.Chmod(f.in(repo), info.Mode()|0o200) // or else they copy it
	}
	f.Size, f.Modified = info.Size(), info.ModTime().UnixNano()
	f.CRC, err = checksum(f.in(repo))
	return f, err
}

func isObject(path string) bool { return filepath.Dir(path) != "." }

// linkFile copies where the volume has no hard links, and what is another user's and read-only.
func linkFile(from, to string) error {
	if err := disk.MkdirAll(filepath.Dir(to), disk.DirMode); err != nil {
		return err
	}
	if os.Link(from, to) == nil {
		return nil
	}
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	return disk.CopyFile(from, to, info.Mode().Perm()) // with its mode, a clone can link to the copy
}
