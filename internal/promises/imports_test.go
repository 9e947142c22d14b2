package promises

import (
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	systems = []string{"linux", "darwin", "freebsd", "windows"}

	// A higher version would upgrade the module in every runner that imports us.
	dependencies = map[string]string{
		"github.com/cenkalti/backoff/v4": "v4.3.0",
		"github.com/gofrs/flock":         "v0.13.0",
		"go.yaml.in/yaml/v3":             "v3.0.4",
		"golang.org/x/sys":               "v0.43.0",
	}

	// arrows names the siblings that a package may reach, directly or not.
	arrows = map[string][]string{
		"trace":          {},
		"execx":          {"trace"},
		"lockfile":       {"trace"},
		"gitguard":       {"execx", "lockfile", "trace"},
		"cachedir":       {"execx", "lockfile", "trace"},
		"statelock":      {"execx", "lockfile", "trace"},
		"statelock/kube": {"execx", "lockfile", "statelock", "trace"},
		"tfrun":          {"execx", "lockfile", "cachedir", "statelock", "trace"},
	}
)

func TestGoModRequiresOnlyTheDependencies(t *testing.T) {
	var mod struct {
		Go      string
		Require []struct {
			Path, Version string
			Indirect      bool
		}
	}
	require.NoError(t, json.Unmarshal(runGo(t, nil, "mod", "edit", "-json"), &mod))
	direct := map[string]string{}
	for _, required := range mod.Require {
		if !required.Indirect && required.Path != "github.com/stretchr/testify" {
			direct[required.Path] = required.Version
		}
	}
	assert.Equal(t, dependencies, direct)
	assert.Equal(t, "1.25.0", mod.Go)
}

func TestImportsFollowTheArrows(t *testing.T) {
	for _, path := range publicPaths(t) {
		name := strings.TrimPrefix(path, module+"/")
		require.Contains(t, arrows, name, "a new package needs its arrows")
		for _, goos := range systems {
			for _, dep := range list(t, goos, "-deps", path) {
				switch {
				case dep.Module == nil:
					assert.NotEqual(t, "testing", dep.ImportPath, "%s on %s", name, goos)
				case dep.Module.Path != module:
					assert.Contains(t, dependencies, dep.Module.Path, "%s on %s", name, goos)
				case dep.isPublic() && dep.ImportPath != path:
					assert.Contains(t, arrows[name], dep.local(), "%s on %s", name, goos)
				}
			}
		}
	}
}

func TestSharedInternalsImportOnlyTheLowestPackages(t *testing.T) {
	for _, pkg := range list(t, "linux", "./internal/...") {
		for _, path := range pkg.Imports {
			if imported := (listed{ImportPath: path}); imported.isPublic() {
				assert.Contains(t, []string{"execx", "lockfile", "trace"}, imported.local(), pkg.local())
			}
		}
	}
}

func TestProgramsImportOnlyWhatUsersCan(t *testing.T) {
	for _, recipe := range list(t, "linux", "./examples/...", "./cmd/...") {
		for _, path := range recipe.Imports {
			first, _, _ := strings.Cut(path, "/")
			isStandard := !strings.Contains(first, ".")
			assert.True(t, isStandard || listed{ImportPath: path}.isPublic(), "%s imports %s", recipe.local(), path)
		}
	}
}

func TestLibraryIsAQuietGuest(t *testing.T) {
	for _, goos := range systems {
		for _, pkg := range list(t, goos, append([]string{"-deps"}, publicPaths(t)...)...) {
			if pkg.local() == "" {
				continue
			}
			assert.NotContains(t, pkg.Imports, "C", pkg.local())
			assert.NotContains(t, pkg.Imports, "log", pkg.local())
			if pkg.local() == "execx/internal/watchdog" {
				continue // it acts only in a process that the library has started
			}
			assert.NotContains(t, pkg.Imports, "os/signal", pkg.local())
			for _, name := range pkg.GoFiles {
				assert.NotContains(t, functionsIn(t, filepath.Join(pkg.Dir, name)), "init", "%s/%s", pkg.local(), name)
			}
		}
	}
}

func TestEveryPackageHasACommentAndExamples(t *testing.T) {
	for _, pkg := range list(t, "linux", "./...") {
		assert.NotEmpty(t, pkg.Doc, pkg.ImportPath)
		if pkg.isPublic() {
			tests, err := filepath.Glob(filepath.Join(pkg.Dir, "*_test.go"))
			require.NoError(t, err)
			assert.Regexp(t, `\bExample`, strings.Join(functionsIn(t, tests...), " "), pkg.local())
		}
	}
}

func functionsIn(t *testing.T, paths ...string) []string {
	var names []string
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for _, decl := range file.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && fn.Recv == nil {
				names = append(names, fn.Name.Name)
			}
		}
	}
	return names
}
