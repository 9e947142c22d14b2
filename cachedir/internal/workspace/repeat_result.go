package workspace

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

// checkProviders fails unless the lock file pins just what the modules require, and has the hash of what
// is installed. The tool writes that file too, so only this can tell its changes from someone's edit.
//
// An entry that no module requires is one for the state, and a later init drops it once its resources are gone.
func checkProviders(ctx context.Context, inv tf.Invocation, s *snapshot, packages store.Packages) error {
	lock, err := ParseLock(s.lockText)
	if err != nil {
		return errors.New("the lock file is not understood")
	}
	var locked []string
	for release, hashes := range lock.Releases() {
		locked = append(locked, Name(release.Address))
		digest, err := packages.DigestOf(ctx, release, release.In(providersDir(inv)))
		if err != nil || !slices.Contains(hashes, digest.H1()) {
			return errors.New("the lock file lacks the hash of an installed provider")
		}
	}
	required := slices.Sorted(maps.Keys(Scan(ctx, s.moduleDirs...).Providers))
	if slices.Sort(locked); !slices.Equal(locked, required) {
		return errors.New("the lock file has other providers than the modules require")
	}
	return ctx.Err()
}

var (
	reference = regexp.MustCompile(`\b(var|local)\s*[.\[]`)
	fileCall  = regexp.MustCompile(`\b(file\w*|templatefile)\s*\(`)
)

// checkNoFileIsRead fails if what an init evaluates could be computed from a file, since that may be any.
func checkNoFileIsRead(ctx context.Context, inv tf.Invocation, moduleDirs []string) error {
	evaluated := []string{inv.Getenv("TF_ENCRYPTION")}
	var referable []string
	for _, path := range backendFiles(inv) {
		text, err := disk.ReadLimited(path, maxFileSize)
		if err != nil && !disk.IsAbsent(err) && !errors.Is(err, disk.ErrNotRegular) {
			return err
		}
		evaluated = append(evaluated, string(text))
	}
	read := func(block tf.Block) {
		if block.Type != "provider" {
			referable = append(referable, block.Text)
		}
		switch block.Type {
		case "provider":
			evaluated = append(evaluated, block.Get("for_each").Text)
		case "terraform":
			evaluated = append(evaluated, block.Text)
		case "module":
			evaluated = append(evaluated, block.Get("source").Text, block.Get("version").Text)
		}
	}
	labels := map[string]int{"terraform": 0, "module": 1, "provider": 1, "locals": 0}
	for _, dir := range moduleDirs {
		if unread := tf.ReadModule(ctx, dir, labels, read); len(unread) > 0 {
			return errors.New("a configuration file is not understood")
		}
	}
	if slices.ContainsFunc(evaluated, reference.MatchString) {
		evaluated = append(evaluated, referable...)
	}
	if slices.ContainsFunc(evaluated, fileCall.MatchString) {
		return errors.New("a source, the backend or a provider's for_each may be computed from a file")
	}
	return nil
}
