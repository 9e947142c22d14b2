package registry

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Withdraw removes a release, as an upstream that regrets it would.
func (r *Registry) Withdraw(pkg Package) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.releases = slices.DeleteFunc(r.releases, func(rel *release) bool {
		return rel.Name == pkg.Name && rel.Version == pkg.Version
	})
}

// Republish replaces a release with a stub whose bytes, and so whose hashes,
// no earlier one had. It is properly signed.
func (r *Registry) Republish(pkg Package) error {
	dir, err := os.MkdirTemp(r.dir, "again")
	if err != nil {
		return err
	}
	pkg.Stub = true
	rel := &release{Package: pkg, archives: map[string]Archive{}}
	for _, platform := range []string{Foreign, Native} {
		name := fmt.Sprintf("terraform-provider-%s_%s_%s.zip", pkg.Name, pkg.Version, platform)
		// The executable ends with a comment that holds the last argument.
		archive, err := writeArchive(filepath.Join(dir, name), pkg, platform+" "+filepath.Base(dir))
		if err != nil {
			return err
		}
		rel.archives[platform] = archive
		rel.sums = fmt.Appendf(rel.sums, "%s  %s\n", archive.sha256(), name)
	}
	if rel.signature, err = sign(rel.sums); err != nil {
		return err
	}
	r.Withdraw(pkg)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.releases = append(r.releases, rel)
	return nil
}
