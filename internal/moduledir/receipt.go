package moduledir

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/procsafe/procsafe/internal/bounded"
)

// Earlier releases left a receipt of each module after a successful init, and an empty file
// from the start of the next until its success. Together those say what a marker does.
const (
	receiptFile = ".procsafe-receipt"
	runningFile = ".procsafe-running"
)

func (in *Install) readReceipt() (marker, error) {
	if _, err := os.Lstat(in.path(runningFile)); err != nil {
		return marker{}, fs.ErrNotExist
	}
	var receipt struct {
		Modules []struct {
			Record string
			Files  struct{ Content string }
		}
	}
	text, err := bounded.ReadFile(in.path(receiptFile), sizeLimit)
	if err != nil && !isAbsent(err) {
		return marker{}, err
	}
	left := marker{torn: json.Unmarshal(text, &receipt) != nil}
	contents := map[string]string{}
	for _, signed := range receipt.Modules {
		contents[signed.Record] = signed.Files.Content
	}
	records, _ := in.readManifest() // settle reports it
	for _, rec := range records {
		sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{rec.Key, rec.Source, rec.Version, rec.Dir}))
		if content, found := contents[hex.EncodeToString(sum[:])]; found && rec.hasDirectory() {
			left.Modules = append(left.Modules, module{rec, files{content: content}})
		}
	}
	return left, nil
}

// checkReceipt refuses only for damage, since the empty file also stayed after a mere failure.
func (in *Install) checkReceipt() error {
	left, _ := in.readReceipt() // the next init reports it
	for _, old := range left.Modules {
		if !old.Files.untouched(in.path(old.Key)) {
			return ErrUnfinished
		}
	}
	return nil
}

func (in *Install) removeReceipt() error {
	if err := os.Remove(in.path(runningFile)); !isAbsent(err) {
		return err
	}
	return nil
}

// contentOf is a receipt's hash of the files in dir, or "" if one cannot be read.
func contentOf(dir string) string {
	sum := sha256.New()
	var failed error
	walk(dir, func(path string, entry fs.DirEntry) {
		info, err := entry.Info()
		if failed = errors.Join(failed, err); err != nil || entry.IsDir() {
			return
		}
		fmt.Fprintln(sum, info.Mode().Type(), info.Size())
		if !info.Mode().IsRegular() {
			target, _ := os.Readlink(path) // without it, the hash differs
			fmt.Fprintln(sum, target)
			return
		}
		file, err := os.Open(path)
		if err == nil {
			_, err = io.Copy(sum, file)
			_ = file.Close() // it was only read
		}
		failed = errors.Join(failed, err)
	})
	if failed != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}
