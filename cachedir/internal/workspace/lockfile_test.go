package workspace

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const clean = `# This file is maintained automatically by "tofu init".
# Manual edits may be lost in future updates.

provider "example.com/acme/cloud" {
  version     = "1.2.3"
  constraints = "~> 1.0"
  hashes = [
    "h1:a+/=",
    "zh:1",
  ]
}

provider "example.com/acme/bare" {
  version = "0.1.0-rc1"
}
`

const cloud = "example.com/acme/cloud"

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for name, text := range map[string]string{
		"clean":     clean,
		"Windows":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"comments":  strings.ReplaceAll(strings.ReplaceAll(clean, "\n", " // \"zh:no\" }\n"), " = ", " /* ] */ = "),
		"spacing":   strings.NewReplacer(" = ", "=", "    ", "\t", ",\n  ]", "]", "\n}\n", "\n\n}  \n").Replace(clean),
		"case":      strings.ReplaceAll(clean, "example.com/acme", "Example.COM/Acme"),
		"unordered": strings.Replace(clean, "[", `["zh:1",`, 1),
		"no end":    strings.TrimSpace(clean),
	} {
		file, err := ParseLock(text)
		require.NoError(t, err, name)
		require.Len(t, file.Entries, 2, name)
		require.Equal(t, []string{"h1:a+/=", "zh:1"}, file.HashesOf(cloud, "1.2.3"), name)
		require.Equal(t, name == "unordered", file.Entries[cloud].Disordered, name)
		require.Nil(t, file.HashesOf(cloud, "1.2.4"), name)
		require.Equal(t, "~> 1.0", file.Entries[cloud].Constraints, name)
	}
}

func TestWhatIsNotWhollyUnderstoodIsRefused(t *testing.T) {
	for _, text := range []string{
		clean + clean, clean + "module \"m\" {}", clean + "/*", "<<<<<<< HEAD\n" + clean, clean[:len(clean)-3],
		clean + strings.Repeat(" ", maxLockSize), strings.Repeat(`a = "${`, 100_000), "\xff\xfep\x00",
		strings.Replace(clean, "zh:1", `zh:\u0031`, 1), strings.Replace(clean, "zh:1", "zh:${1}", 1),
		strings.Replace(clean, "1.2.3", "../..", 1), strings.Replace(clean, "acme", "..", 1),
		strings.Replace(clean, "  ]", `  ][0]`, 1), strings.Replace(clean, "constraints", "version", 1),
	} {
		_, err := ParseLock(text)
		require.Error(t, err, text[:min(len(text), 400)])
	}
}

func TestWithHashesChangesNothingElse(t *testing.T) {
	file, err := ParseLock(clean)
	require.NoError(t, err)
	require.Equal(t, "tofu", file.Tool())
	require.Equal(t, strings.Replace(clean, "zh:1", "zh:2", 1),
		file.WithHashes(map[string][]string{cloud: {"h1:a+/=", "zh:2"}, "example.com/acme/bare": {"zh:3"}}))
}

func FuzzParse(f *testing.F) {
	f.Add(clean)
	f.Add("\ufeffprovider \"a/b/c\" { /* */ version = \"1.0.0\" // x\r\nhashes = [\"h1:\"]\n}")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := ParseLock(text)
		if err != nil {
			return
		}
		lists := map[string][]string{}
		for address, entry := range file.Entries {
			lists[address] = entry.Hashes
		}
		again, err := ParseLock(file.WithHashes(lists))
		require.NoError(t, err)
		require.Len(t, again.Entries, len(file.Entries))
		for address, entry := range file.Entries {
			require.Equal(t, entry.Hashes, again.HashesOf(address, entry.Version))
		}
	})
}
