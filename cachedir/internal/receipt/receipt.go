// Package receipt keeps an init from trusting a module that no init was seen to
// install whole.
//
// The tools take a module for installed if modules.json has its record and its
// directory exists. A stopped init leaves an empty or partial directory under the
// old record, and a plan then destroys the module's resources. So each successful
// init leaves a receipt of the modules' files. The next one drops from
// modules.json every record that the receipt does not vouch for, and the tool
// installs those modules again.
package receipt

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/bounded"
	"github.com/procsafe/procsafe/internal/durable"
	"github.com/procsafe/procsafe/internal/formatversion"
)

const (
	formatVersion = 1

	// No module's key starts with a dot.
	receiptFile = ".procsafe-receipt"

	// runningFile exists from before the tool starts until an init has ended well.
	runningFile = ".procsafe-running"

	// sizeLimit holds the names of a million files.
	sizeLimit = 128 << 20
)

// A record is one module in modules.json.
type record struct {
	Key     string
	Source  string
	Version string `json:",omitempty"`
	Dir     string
}

func (rec record) hash() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{rec.Key, rec.Source, rec.Version, rec.Dir}))
	return hex.EncodeToString(sum[:])
}

type manifest struct{ Modules []record }

type module struct {
	Record string `json:"record"` // a hash, since a source can hold a password
	Files  files  `json:"files,omitzero"`
}

type content struct {
	Version int      `json:"version"`
	Modules []module `json:"modules"`
}

// A Receipt is what is known of one workspace's modules during an init.
type Receipt struct {
	dir     string // .terraform/modules
	stored  []byte
	trusted map[record]files
}

// Prepare comes before the tool. It returns the keys of the modules that the tool
// will install again. With keepUnknown, as for -get=false, that is only those
// which are known to be damaged.
func Prepare(ctx context.Context, dataDir string, keepUnknown bool) (r *Receipt, dropped []string, err error) {
	r = &Receipt{dir: filepath.Join(dataDir, "modules"), trusted: map[record]files{}}
	records, whole, err := r.readManifest()
	if err != nil || whole && len(records) == 0 {
		return r, nil, err
	}
	vouched, err := r.read()
	if err != nil {
		return nil, nil, err
	}
	interrupted, err := tree.Exists(r.path(runningFile))
	if err != nil {
		return nil, nil, err
	}
	var kept manifest
	for _, rec := range records {
		known, found := vouched[rec.hash()]
		intact := keepUnknown
		if found {
			if known, intact, err = known.check(ctx, r.path(rec.Key), interrupted); err != nil {
				return nil, nil, err
			}
		}
		if found && intact {
			r.trusted[rec] = known
		}
		if intact || rec.Key == "" {
			kept.Modules = append(kept.Modules, rec)
		} else {
			dropped = append(dropped, rec.Key)
		}
	}
	if !whole || len(dropped) > 0 {
		err = writeJSON(r.path("modules.json"), kept)
	}
	if err == nil && !interrupted && slices.ContainsFunc(records, func(rec record) bool { return len(r.trusted[rec].Names) > 0 }) {
		err = errors.Join(os.WriteFile(r.path(runningFile), nil, 0o666), atomicfile.SyncDir(r.dir))
	}
	return r, dropped, err
}

// Sign comes after a tool that has succeeded. It checks the modules that were
// installed, writes them to the disk, and then vouches for them.
func (r *Receipt) Sign(ctx context.Context, git Git) error {
	records, whole, err := r.readManifest()
	if err == nil && !whole {
		err = errors.New("the tool has left a damaged modules.json: run init again")
	}
	if err != nil || len(records) == 0 {
		return err
	}
	signed := content{Version: formatVersion}
	written := []string{r.dir, r.path("modules.json")}
	for _, rec := range records {
		found, trusted := r.trusted[rec]
		if rec.Key != "" && (!trusted || !found.untouched(r.path(rec.Key))) {
			var paths []string
			if found, paths, err = describe(ctx, r.path(rec.Key), git); err != nil {
				return fmt.Errorf("module %s: %w", rec.Key, err)
			}
			written = append(written, paths...)
		}
		signed.Modules = append(signed.Modules, module{rec.hash(), found})
	}
	if err := durable.Flush(ctx, written); err != nil {
		return err
	}
	if text, _ := json.Marshal(signed); !bytes.Equal(text, r.stored) { // it holds only strings and numbers
		// A receipt that a power cut takes costs a download.
		if err := atomicfile.WriteNoSync(r.path(receiptFile), text, 0o644); err != nil {
			return err
		}
	}
	if err := os.Remove(r.path(runningFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (r *Receipt) path(name string) string { return filepath.Join(r.dir, name) }

// readManifest returns the records by key. Those that share a key, or whose key
// is no file name, are left out as damage.
func (r *Receipt) readManifest() (records []record, whole bool, err error) {
	text, err := bounded.ReadFile(r.path("modules.json"), sizeLimit)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil, true, nil
	} else if err != nil {
		return nil, false, err
	}
	var found manifest
	if torn := json.Unmarshal(text, &found) != nil; torn {
		return nil, false, nil
	}
	uses := map[string]int{}
	for _, rec := range found.Modules {
		uses[rec.Key]++
	}
	records = slices.DeleteFunc(slices.Clone(found.Modules), func(rec record) bool {
		return uses[rec.Key] > 1 || strings.HasPrefix(rec.Key, ".") || strings.ContainsAny(rec.Key, "/\\\x00")
	})
	slices.SortFunc(records, func(a, b record) int { return cmp.Compare(a.Key, b.Key) })
	return records, len(records) == len(found.Modules), nil
}

// read returns nothing for a receipt that is missing or torn.
func (r *Receipt) read() (map[string]files, error) {
	text, err := bounded.ReadFile(r.path(receiptFile), sizeLimit)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var found content
	torn := json.Unmarshal(text, &found) != nil
	if err := formatversion.Check(r.path(receiptFile), found.Version, formatVersion); err != nil || torn {
		return nil, err
	}
	r.stored = text
	vouched := map[string]files{}
	for _, m := range found.Modules {
		vouched[m.Record] = m.Files
	}
	return vouched, nil
}

func writeJSON(path string, m manifest) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, text, 0o644)
}
