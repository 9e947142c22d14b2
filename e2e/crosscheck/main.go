// Command crosscheck type-checks the module in a directory, with its tests, for other platforms:
//
//	crosscheck DIR linux/386 windows/amd64
//
// go vet would first compile the standard library for each, which takes ten times as long.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: crosscheck DIR OS/ARCH...")
	}
	failures := make(chan error)
	for _, platform := range os.Args[2:] {
		go func() { failures <- check(os.Args[1], platform) }()
	}
	var all error
	for range os.Args[2:] {
		all = errors.Join(all, <-failures)
	}
	if all != nil {
		log.Fatal(all)
	}
}

// A listed is a package as go list describes it.
type listed struct {
	ImportPath, Dir string
	GoFiles         []string
	ImportMap       map[string]string
	DepOnly         bool
}

type importer func(path string) *types.Package

func (find importer) Import(path string) (*types.Package, error) { return find(path), nil }

func check(dir, platform string) error {
	system, arch, _ := strings.Cut(platform, "/")
	list := exec.Command("go", "list", "-deps", "-test", "-json=ImportPath,Dir,GoFiles,ImportMap,DepOnly", "./...")
	list.Dir, list.Stderr = dir, os.Stderr
	list.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0")
	out, err := list.Output()
	positions, checked := token.NewFileSet(), map[string]*types.Package{"unsafe": types.Unsafe}
	// A package comes after those that it imports.
	for packages := json.NewDecoder(bytes.NewReader(out)); err == nil && packages.More(); {
		var p listed
		if err = packages.Decode(&p); err != nil || checked[p.ImportPath] != nil || strings.HasSuffix(p.ImportPath, ".test") {
			continue
		}
		checked[p.ImportPath], err = p.check(positions, types.Config{
			Importer:         importer(func(path string) *types.Package { return checked[cmp.Or(p.ImportMap[path], path)] }),
			Sizes:            types.SizesFor("gc", arch),
			IgnoreFuncBodies: p.DepOnly,
		})
	}
	if err != nil {
		return fmt.Errorf("%s: %w", platform, err)
	}
	return nil
}

func (p listed) check(positions *token.FileSet, config types.Config) (*types.Package, error) {
	var files []*ast.File
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(positions, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return config.Check(p.ImportPath, positions, files, nil)
}
