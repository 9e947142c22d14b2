package promises

import (
	"flag"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite api.txt")

// Every change of the API shows in api.txt, where a removal is hard to miss in a review.
func TestAPIIsAsListed(t *testing.T) {
	path, current := filepath.Join(testkit.RepoRoot(), "api.txt"), currentAPI(t)
	if *update {
		lines := slices.Sorted(slices.Values(current))
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o644))
	}
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	listed := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	assert.Empty(t, without(listed, current),
		"these are gone: if users gain by that, give the upgrade step in CHANGELOG.md, and run `make api`")
	assert.Empty(t, without(current, listed), "these are new: run `make api`")
}

func TestAPINamesNoDependencyOrInternalType(t *testing.T) {
	for _, line := range currentAPI(t) {
		assert.NotRegexp(t, `github\.com/|golang\.org/|internal/`, line)
	}
}

func TestListingTellsABreakFromAnAddition(t *testing.T) {
	const released = `const C = 1; type S struct{ F int }; func (S) M(a int) {}; type I interface{ A() }`
	for _, edit := range []struct {
		old, new string
		breaks   bool
	}{
		{"C = 1", "C = 2", true},
		{"F int", "F uint", true},
		{"F int", "f int", true},
		{"F int", "F int; g []int", true}, // S == S no longer compiles
		{"(S) M", "(*S) M", true},
		{"a int", "a ...int", true},
		{"A()", "A(); B()", true},
		{"a int", "b int", false},
		{"F int", "F, G int", false},
	} {
		lost := without(describeSource(t, released), describeSource(t, strings.Replace(released, edit.old, edit.new, 1)))
		assert.Equal(t, edit.breaks, len(lost) > 0, "%s to %s", edit.old, edit.new)
	}
}

func describeSource(t *testing.T, source string) []string {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "p.go", "package p;"+source, 0)
	require.NoError(t, err)
	pkg, err := new(types.Config).Check("p", files, []*ast.File{file}, nil)
	require.NoError(t, err)
	return describe(pkg)
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func currentAPI(t *testing.T) []string {
	public, exports := publicPaths(t), map[string]string{}
	for _, pkg := range list(t, runtime.GOOS, append([]string{"-export", "-deps"}, public...)...) {
		exports[pkg.ImportPath] = pkg.Export
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(exports[path])
	})
	var lines []string
	for _, path := range public {
		pkg, err := compiled.Import(path)
		require.NoError(t, err)
		lines = append(lines, describe(pkg)...)
	}
	return lines
}

// describe gives one line for each thing that a program can depend on.
func describe(pkg *types.Package) []string {
	l := lister{pkg: pkg}
	for _, name := range pkg.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Const:
			l.add("const %s %s = %s", name, l.spell(object.Type()), object.Val().ExactString())
		case *types.Var:
			l.add("var %s %s", name, l.spell(object.Type()))
		case *types.Func:
			l.add("func %s%s", name, l.signature(object.Signature()))
		case *types.TypeName:
			l.addType(name, object.Type())
		}
	}
	return l.lines
}

type lister struct {
	pkg   *types.Package
	lines []string
}

func shortPath(pkg *types.Package) string { return strings.TrimPrefix(pkg.Path(), module+"/") }

func (l *lister) add(format string, args ...any) {
	l.lines = append(l.lines, shortPath(l.pkg)+": "+fmt.Sprintf(format, args...))
}

func (l *lister) addType(name string, named types.Type) {
	if fields, ok := named.Underlying().(*types.Struct); ok {
		l.add("type %s struct", name)
		if types.Comparable(named) && hasExportedField(fields) {
			l.add("type %s struct, comparable", name)
		}
		for field := range fields.Fields() {
			if field.Exported() {
				l.add("type %s struct, %s %s", name, field.Name(), l.spell(field.Type()))
			}
		}
	} else {
		l.add("type %s %s", name, l.spell(named.Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		if fn := method.Obj().(*types.Func); fn.Exported() {
			receiver := "*" + name
			if types.NewMethodSet(named).Lookup(l.pkg, fn.Name()) != nil {
				receiver = name
			}
			l.add("method (%s) %s%s", receiver, fn.Name(), l.signature(fn.Signature()))
		}
	}
}

// A struct with only hidden fields is a handle, which programs hold by pointer.
func hasExportedField(fields *types.Struct) bool {
	return slices.ContainsFunc(slices.Collect(fields.Fields()), (*types.Var).Exported)
}

func (l *lister) spell(typ types.Type) string {
	if signature, ok := typ.(*types.Signature); ok {
		return "func" + l.signature(signature)
	}
	return types.TypeString(typ, func(pkg *types.Package) string {
		if pkg == l.pkg {
			return ""
		}
		return shortPath(pkg)
	})
}

// signature leaves out the names of parameters, which are free to change.
func (l *lister) signature(signature *types.Signature) string {
	spellAll := func(tuple *types.Tuple) (spelt []string) {
		for variable := range tuple.Variables() {
			spelt = append(spelt, l.spell(variable.Type()))
		}
		return spelt
	}
	params, results := spellAll(signature.Params()), strings.Join(spellAll(signature.Results()), ", ")
	if signature.Variadic() {
		params[len(params)-1] = "..." + params[len(params)-1][len("[]"):]
	}
	if signature.Results().Len() > 1 {
		results = "(" + results + ")"
	}
	return strings.TrimSpace("(" + strings.Join(params, ", ") + ") " + results)
}
