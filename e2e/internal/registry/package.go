package registry

import (
	"archive/zip"
	"compress/flate"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/internal/testkit"
)

// Every release is published for two platforms. Nothing runs the Foreign
// package: it is there for lock files "made on another machine".
const (
	Native  = runtime.GOOS + "_" + runtime.GOARCH
	Foreign = "darwin_arm64"
)

// A Package is one release of the test provider under a name of its own.
type Package struct {
	Name, Version string // the name has no "_"

	// Size, if set, pads the executable to about that many bytes, and
	// compresses it, to about a third as real providers do.
	Size int64

	// Stub makes the executable a short script that starts the provider from
	// outside the package. It plans and applies, and costs nothing to install.
	Stub bool
}

// Source is the provider's address.
func (p Package) Source() string { return Host + "/" + Namespace + "/" + p.Name }

// String is the address and the version, as cachedir reports them.
func (p Package) String() string { return p.Source() + " " + p.Version }

// Executable is the name of the package's only file.
func (p Package) Executable() string { return "terraform-provider-" + p.Name + "_v" + p.Version }

// An Archive is the zip of a package for one platform.
type Archive struct {
	Path   string
	Size   int64
	H1, ZH string // as lock files spell them, with the prefix
}

type release struct {
	Package
	archives        map[string]Archive // by platform
	sums, signature []byte
}

func buildRelease(dir string, pkg Package) (*release, error) {
	rel := &release{Package: pkg, archives: map[string]Archive{}}
	for _, platform := range []string{Foreign, Native} {
		name := fmt.Sprintf("terraform-provider-%s_%s_%s.zip", pkg.Name, pkg.Version, platform)
		archive, err := writeArchive(filepath.Join(dir, name), pkg, platform)
		if err != nil {
			return nil, err
		}
		rel.archives[platform] = archive
		rel.sums = fmt.Appendf(rel.sums, "%s  %s\n", archive.sha256(), name)
	}
	var err error
	rel.signature, err = sign(rel.sums)
	return rel, err
}

func (a Archive) sha256() string { return a.ZH[len("zh:"):] }

func writeArchive(path string, pkg Package, platform string) (_ Archive, err error) {
	file, err := os.Create(path)
	if err != nil {
		return Archive{}, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()

	zipHash, contentHash := sha256.New(), sha256.New()
	archive := zip.NewWriter(io.MultiWriter(file, zipHash))
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) {
		return flate.NewWriter(w, flate.BestSpeed)
	})
	header := &zip.FileHeader{Name: pkg.Executable()}
	header.SetMode(0o755)
	if pkg.Size > 0 {
		header.Method = zip.Deflate
	}
	entry, err := archive.CreateHeader(header)
	if err != nil {
		return Archive{}, err
	}
	if err := errors.Join(writeExecutable(io.MultiWriter(entry, contentHash), pkg, platform), archive.Close()); err != nil {
		return Archive{}, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	h1 := sha256.Sum256(fmt.Appendf(nil, "%x  %s\n", contentHash.Sum(nil), header.Name))
	return Archive{
		Path: path,
		Size: size,
		H1:   "h1:" + base64.StdEncoding.EncodeToString(h1[:]),
		ZH:   "zh:" + hex.EncodeToString(zipHash.Sum(nil)),
	}, err
}

func writeExecutable(w io.Writer, pkg Package, platform string) error {
	provider, err := gobuild.Program(context.Background(), "e2e/provider")
	if err != nil {
		return err
	}
	program := fmt.Appendf(nil, "#!/bin/sh\nexec %s \"$0\"\n", testkit.ShellQuote(provider))
	size := int64(len(program))
	if platform == Native && !pkg.Stub {
		if program, err = os.ReadFile(provider); err != nil {
			return err
		}
		size = max(pkg.Size, int64(len(program)))
	}
	// The loader ignores what follows a program, so more copies are the padding.
	for ; size > 0; size -= int64(len(program)) {
		if _, err := w.Write(program[:min(size, int64(len(program)))]); err != nil {
			return err
		}
	}
	_, err = fmt.Fprintf(w, "\n# %s %s\n", pkg, platform) // no two packages share a hash
	return err
}
