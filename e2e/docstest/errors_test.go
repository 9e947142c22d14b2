package docstest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	commandDir = "cmd/procsafe"
	// noticePrefix begins each line that the command writes beside the tool's own.
	noticePrefix = "procsafe: "
	// gap stands for a part of a message that is known only when it is printed.
	gap = "…"
)

var (
	codeSpan   = regexp.MustCompile("`[^`\n]+`")
	formatVerb = regexp.MustCompile(`%[.0-9]*[a-z]`)
	// The library wraps what goes wrong below it, and begins such an error with the package's name.
	packagePrefix = regexp.MustCompile(`^(tfrun|execx|gitguard|cachedir|statelock|kube|blobstore):`)
)

func TestEveryMessageIsInTheManual(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testkit.RepoRoot(), "docs", "errors.md"))
	require.NoError(t, err)
	listed := strings.Join(codeSpan.FindAllString(string(page), -1), " ")

	source, found := readSource(t), map[string]int{}
	for _, m := range source.messages() {
		if words := firstWords(m.text); words != "" {
			found[m.kind]++
			assert.True(t, strings.Contains(listed, words), "%s: docs/errors.md lacks the %s %q", m.place, m.kind, m.text)
		}
	}
	// If the source comes to say these in another way, this test must not go blind.
	for _, kind := range []string{"error", "notice", "warning", "refusal", "sentinel", "prefix"} {
		assert.Greater(t, found[kind], 5, "too few of the kind %q were found", kind)
	}
}

// firstWords returns what a person would search for: up to three words of the first fixed text
// that has more than one.
func firstWords(message string) string {
	if prefix := packagePrefix.FindString(message); prefix != "" {
		return prefix
	}
	var words []string
	for piece := range strings.SplitSeq(message, gap) {
		if next := strings.Fields(strings.Trim(piece, ":;,- ")); len(words) < 2 && len(next) > len(words) {
			words = next
		}
	}
	return strings.TrimRight(strings.Join(words[:min(3, len(words))], " "), ":;,")
}

type message struct{ kind, text, place string }

// A source is the code of the library and the command, without tests.
type source struct {
	positions *token.FileSet
	files     map[*ast.File]string  // its directory, relative to the repository
	declared  map[string][]ast.Expr // constants and variables, as "package.name"
}

func readSource(t *testing.T) source {
	s := source{token.NewFileSet(), map[*ast.File]string{}, map[string][]ast.Expr{}}
	for path, text := range readAll(t, ".go") {
		name, err := filepath.Rel(testkit.RepoRoot(), path)
		require.NoError(t, err)
		top, _, _ := strings.Cut(name, "/")
		if top == "e2e" || top == "examples" || strings.HasSuffix(name, "_test.go") || strings.Contains(name, "testkit") {
			continue
		}
		file, err := parser.ParseFile(s.positions, name, text, parser.SkipObjectResolution)
		require.NoError(t, err)
		s.files[file] = filepath.Dir(name)
		for spec := range ast.Preorder(file) {
			if spec, is := spec.(*ast.ValueSpec); is && len(spec.Values) == 1 {
				key := file.Name.Name + "." + spec.Names[0].Name
				s.declared[key] = append(s.declared[key], spec.Values[0])
			}
		}
	}
	return s
}

func (s source) messages() (all []message) {
	for file, dir := range s.files {
		for _, declaration := range file.Decls {
			in := scope{s, file.Name.Name, declaration}
			for node := range ast.Preorder(declaration) {
				kind, texts := in.libraryMessage(node, !strings.Contains(dir, "internal"))
				if dir == commandDir {
					kind, texts = in.commandMessage(node)
				}
				for _, text := range texts {
					all = append(all, message{kind, text, s.positions.Position(node.Pos()).String()})
				}
			}
		}
	}
	return all
}

// A scope is one declaration of a package.
type scope struct {
	source
	pkg         string
	declaration ast.Decl
}

func (in scope) commandMessage(node ast.Node) (kind string, texts []string) {
	call, is := node.(*ast.CallExpr)
	if !is {
		return "", nil
	}
	switch name := types.ExprString(call.Fun); {
	case name == "errors.New" || name == "fmt.Errorf":
		return "error", in.texts(call)
	case name == "errorIf":
		return "error", in.texts(call.Args[1])
	case strings.HasSuffix(name, ".line") && len(call.Args) > 0:
		for _, text := range in.texts(call.Args[0]) {
			if notice, is := strings.CutPrefix(text, noticePrefix); is {
				texts = append(texts, notice)
			}
		}
	}
	return "notice", texts
}

func (in scope) libraryMessage(node ast.Node, isPublic bool) (kind string, texts []string) {
	switch node := node.(type) {
	case *ast.ValueSpec:
		if isPublic && strings.HasPrefix(node.Names[0].Name, "Err") && len(node.Values) == 1 {
			return "sentinel", in.texts(node.Values[0])
		}
	case *ast.CompositeLit:
		// A statelock.Error that matches no sentinel begins with its reason.
		fields := map[string]ast.Expr{}
		for _, element := range node.Elts {
			if field, is := element.(*ast.KeyValueExpr); is {
				fields[types.ExprString(field.Key)] = field.Value
			}
		}
		if types.ExprString(node.Type) == "Error" && fields["kind"] == nil {
			return "refusal", in.texts(fields["why"])
		}
	case *ast.CallExpr:
		// Where a function passes a message on, its callers have the text.
		isText := func(arg ast.Expr) bool { return in.texts(arg)[0] != gap || types.ExprString(arg) == "message" }
		switch at := slices.IndexFunc(node.Args, isText); {
		case at >= 0 && isShown(node):
			return "warning", in.texts(node.Args[at])
		case at >= 0 && packagePrefix.MatchString(in.texts(node.Args[at])[0]):
			return "prefix", in.texts(node.Args[at])
		}
	}
	return "", nil
}

// isShown reports a line of the log that the command puts on the screen: a warning, a wait or a retry.
func isShown(call *ast.CallExpr) bool {
	name := types.ExprString(call.Fun)
	method := name[strings.LastIndex(name, ".")+1:]
	return slices.Contains([]string{"Warn", "WarnContext", "warn", "waitOptions"}, method) ||
		slices.ContainsFunc(call.Args, func(arg ast.Expr) bool {
			return slices.Contains([]string{"slog.LevelWarn", "level", `"holder"`, `"attempt"`}, types.ExprString(arg))
		})
}

// texts returns at least one text that the expression can have, with a gap for what is not constant.
func (in scope) texts(e ast.Expr) (texts []string) {
	switch e := e.(type) {
	case *ast.BasicLit:
		if text, err := strconv.Unquote(e.Value); err == nil {
			return []string{text}
		}
	case *ast.BinaryExpr:
		return []string{in.texts(e.X)[0] + in.texts(e.Y)[0]}
	case *ast.CallExpr:
		switch types.ExprString(e.Fun) {
		case "errors.New", "because":
			return in.texts(e.Args[0])
		case "fmt.Errorf", "fmt.Sprintf":
			return []string{in.formatted(e.Args[0], e.Args[1:])}
		}
	case *ast.SelectorExpr:
		pkg := types.ExprString(e.X)
		for _, value := range in.declared[pkg+"."+e.Sel.Name] {
			texts = append(texts, scope{source: in.source, pkg: pkg}.texts(value)...)
		}
	case *ast.Ident:
		outside := scope{source: in.source, pkg: in.pkg} // or "x = x + y" would never end
		for _, value := range slices.Concat(in.assigned(e.Name), in.declared[in.pkg+"."+e.Name]) {
			texts = append(texts, outside.texts(value)...)
		}
	}
	if len(texts) == 0 {
		return []string{gap}
	}
	return texts
}

func (in scope) formatted(format ast.Expr, args []ast.Expr) string {
	return formatVerb.ReplaceAllStringFunc(in.texts(format)[0], func(verb string) string {
		if len(args) == 0 {
			return gap
		}
		arg := args[0]
		if args = args[1:]; verb != "%s" {
			return gap
		}
		return in.texts(arg)[0]
	})
}

// assigned returns each value that the declaration gives to a local variable.
func (in scope) assigned(name string) (values []ast.Expr) {
	if in.declaration == nil {
		return nil
	}
	for node := range ast.Preorder(in.declaration) {
		if set, is := node.(*ast.AssignStmt); is && len(set.Lhs) == 1 && types.ExprString(set.Lhs[0]) == name {
			values = append(values, set.Rhs[0])
		}
	}
	return values
}
