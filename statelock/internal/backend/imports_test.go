package backend

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tf"
)

func TestImportsOfAConfiguration(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.tf": "\ufeffimport {\r\n\tid=\"1\"\r\n\tto = module.m[ \"a b\" ].t.a # ours\r\n}\r\n# import { to = t.comment }\r\n" +
			"import {\n for_each = var.x\n to = t.each[each.value[\"k\"]]\n id = each.key\n}",
		"b.tf.json":  `{"import":[{"to":"t.list[0]","id":"1"}]}`,
		"c.tf.json":  `{"import":{"to":"t.one","id":"1"}}`,
		"d.tf.saved": `import { to = t.saved }`,
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	imports := Backend{inv: tf.Invocation{Dir: dir, Subcommand: "apply"}}.Imports(nil, nil, nil)
	for address, want := range map[string]bool{
		`module.m["a b"].t.a`: true, `t.each["]"]`: true, "t.list[0]": true, "t.one": true,
		`module.m["ab"].t.a`: false, "t.list[1]": false, "t.comment": false, "t.saved": false,
	} {
		require.Equal(t, want, imports(address, "another form"), address)
	}
}

func TestABlockAboutSomethingElseCountsOnlyWithTheSameID(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/i.tf", []byte(ImportsHeading+"old1 of x\n"+ImportsHeading+"prod1 of x\r\nimport {\n to = t.a\n id = \"1\"\n}"), 0o600))
	b := Backend{inv: tf.Invocation{Dir: dir, Subcommand: "apply"}}
	require.True(t, b.Imports(nil, []string{"prod1"}, nil)("t.a", "2"))
	for _, imports := range []func(string, string) bool{b.Imports(nil, []string{"dev1"}, nil), b.Imports(b.ImportDigests(), []string{"prod1"}, nil)} {
		require.True(t, imports("t.a", "1"))
		require.False(t, imports("t.a", "2"))
	}
}

func TestOnlyTheEncryptionIsCopied(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"a.tf": {
			"variable \"k\" {}\nresource \"t\" \"a\" {}\nterraform {\nbackend \"s3\" {}\nencryption { a = var.k }\n}",
			"variable k { } terraform { encryption { a = var.k } }",
		},
		"a.tf.json": {
			`{"variable":{"k":{}},"resource":{},"terraform":[{"backend":{"s3":{}}},{"encryption":{"a":1}}]}`,
			`[{"variable":{"k":{}}},{"terraform":{"encryption":{"a":1}}}]`,
		},
	} {
		require.Equal(t, c.want, strings.Join(strings.Fields(string(encryptionOnly(name, c.text))), " "))
	}
}
