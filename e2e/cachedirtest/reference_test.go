package cachedirtest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/gohcl"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/sumdb/dirhash"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
)

type referenceLock struct {
	Providers []struct {
		Address     string   `hcl:"address,label"`
		Version     string   `hcl:"version"`
		Constraints string   `hcl:"constraints,optional"`
		Hashes      []string `hcl:"hashes,optional"`
	} `hcl:"provider,block"`
}

// A reading is what the cache's internal lock file package makes of a question.
type reading struct {
	Refused bool
	Entries map[string]struct {
		Version string
		Hashes  []string
	}
	Edited, H1 string
}

// startReader runs that package as a program, since this module cannot import it.
func startReader(t testing.TB) (ask func(text, dir string) reading) {
	program := gobuild.ForTest(t, "cachedir/internal/workspace/testdata/lockreader")
	cmd := exec.Command(program)
	questions, err := cmd.StdinPipe()
	require.NoError(t, err)
	answers, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = questions.Close()
		_ = cmd.Wait()
	})
	decoder := json.NewDecoder(answers)
	return func(text, dir string) (answer reading) {
		if err := json.NewEncoder(questions).Encode(map[string]any{"Text": []byte(text), "Dir": dir}); err != nil {
			panic(err)
		}
		if err := decoder.Decode(&answer); err != nil {
			panic(err)
		}
		return answer
	}
}

// requireAgreement compares the readers, and reports whether both took the text.
// What hcl rejects the tool rejects too, whatever the cache made of it.
func requireAgreement(t *testing.T, text string, ours reading) bool {
	if ours.Refused {
		return false
	}
	file, problems := hclsyntax.ParseConfig([]byte(text), lockName, hcl.InitialPos)
	if problems.HasErrors() {
		return false
	}
	var theirs referenceLock
	require.Empty(t, gohcl.DecodeBody(file.Body, nil, &theirs), "%q", text)
	require.Len(t, ours.Entries, len(theirs.Providers), "%q", text)
	for _, provider := range theirs.Providers {
		entry := ours.Entries[strings.ToLower(provider.Address)]
		require.Equal(t, provider.Version, entry.Version, "%q", text)
		require.True(t, slices.Equal(slices.Compact(sorted(provider.Hashes)), entry.Hashes), "%q", text)
	}
	return true
}

// savedLock writes a lock file with the spacing and comments of a person.
func savedLock(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	space := func() string { return pick("", " ", "\t", "   ", " /* \"x\" } */ ", "/*\n]*/") }
	end := func() string {
		return space() + pick("", "# hashes = [", `// provider "a/b/c" {`) + pick("\n", "\r\n", "\n\n")
	}
	text := pick("", "\ufeff") + end()
	for i := range random.IntN(4) {
		attributes := []string{"version" + space() + "=" + space() + pick(`"1.2.3"`, `"0.1.0-rc.1"`), `constraints = ">= 1.0, < 2.0"`}
		hashes := "hashes" + space() + "= [" + pick("", end())
		for j := range 1 + random.IntN(3) {
			hashes += pick("", space()) + fmt.Sprintf(`"%s%d/+="`, pick("h1:", "zh:"), j) + space() + "," + pick("", end())
		}
		attributes = append(attributes, hashes+pick("]", `"zh:last"]`))[:1+random.IntN(3)]
		random.Shuffle(len(attributes), func(a, b int) { attributes[a], attributes[b] = attributes[b], attributes[a] })
		text += fmt.Sprintf(`provider%s"%s/ns/p%d"%s{`, space(), pick("example.com", "Example.COM:8443"), i, space()) + end()
		for _, attribute := range attributes {
			text += space() + attribute + end()
		}
		text += "}" + end()
	}
	return text
}

func TestTheReaderAgreesWithHCL(t *testing.T) {
	t.Parallel()
	ask, random := startReader(t), rand.New(rand.NewPCG(*seed, 1))
	for range 500 {
		text := savedLock(random)
		ours := ask(text, "")
		require.True(t, requireAgreement(t, text, ours), "%q", text)
		require.True(t, requireAgreement(t, ours.Edited, ask(ours.Edited, "")), "%q", text)
	}
}

func FuzzTheReaderAgainstHCL(f *testing.F) {
	ask, random := startReader(f), rand.New(rand.NewPCG(1, 2))
	for range 20 {
		f.Add(savedLock(random))
	}
	f.Fuzz(func(t *testing.T, text string) { requireAgreement(t, text, ask(text, "")) })
}

func TestH1AgreesWithDirhash(t *testing.T) {
	t.Parallel()
	ask, dir := startReader(t), t.TempDir()
	// A walk visits a/b before a.txt and a-b, which sort before it.
	for _, name := range []string{"a/b", "a.txt", "a-b", "Z", "with space", "ü/deep/er", "empty"} {
		write(t, filepath.Join(dir, name), strings.Repeat(strings.TrimPrefix(name, "empty"), 100_000))
		want, err := dirhash.HashDir(dir, "", dirhash.Hash1)
		require.NoError(t, err)
		require.Equal(t, want, ask("", dir).H1)
	}
}
