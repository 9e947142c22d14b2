package backend

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tfcli"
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
	imports := Backend{inv: tfcli.Invocation{Dir: dir, Subcommand: "apply"}}.Imports(nil)
	for address, want := range map[string]bool{
		`module.m["a b"].t.a`: true, `t.each["]"]`: true, "t.list[0]": true, "t.one": true,
		`module.m["ab"].t.a`: false, "t.list[1]": false, "t.comment": false, "t.saved": false,
	} {
		require.Equal(t, want, imports(address), address)
	}
}
