package promises

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

const module = "github.com/procsafe/procsafe"

// listed is a package as `go list` describes it.
type listed struct {
	ImportPath, Dir, Export, Doc string
	GoFiles, Imports             []string
	Module                       *struct{ Path string }
}

// local is the path inside this module, or "" for a package of another.
func (p listed) local() string {
	if path, ok := strings.CutPrefix(p.ImportPath, module+"/"); ok {
		return path
	}
	return ""
}

func (p listed) isProgram() bool {
	return strings.HasPrefix(p.local(), "examples/") || strings.HasPrefix(p.local(), "cmd/")
}

func (p listed) isPublic() bool {
	return p.local() != "" && !p.isProgram() && !strings.Contains("/"+p.local()+"/", "/internal/")
}

func runGo(t *testing.T, env []string, args ...string) []byte {
	t.Helper()
	testkit.Slow(t)
	var stderr bytes.Buffer
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env, cmd.Stderr = testkit.RepoRoot(), append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, stderr.String())
	return out
}

func list(t *testing.T, goos string, args ...string) []listed {
	t.Helper()
	args = append([]string{"list", "-json=ImportPath,Dir,Export,Doc,GoFiles,Imports,Module"}, args...)
	var packages []listed
	for decoder := json.NewDecoder(bytes.NewReader(runGo(t, []string{"GOOS=" + goos}, args...))); decoder.More(); {
		var pkg listed
		require.NoError(t, decoder.Decode(&pkg))
		packages = append(packages, pkg)
	}
	return packages
}

func publicPaths(t *testing.T) []string {
	t.Helper()
	var paths []string
	for _, pkg := range list(t, "linux", "./...") {
		if pkg.isPublic() {
			paths = append(paths, pkg.ImportPath)
		}
	}
	require.Contains(t, paths, module+"/execx")
	return paths
}
