package tf

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBothSyntaxesReadAlike(t *testing.T) {
	for name, text := range map[string]string{
		"a.tf": "\ufeff# c\r\nterraform {\r\n required_providers {\r\n x = { source = \"a/x\" }\r\n }\r\n}\r\n" +
			"module \"m\" { source = \"./m\" }\nmodule \"n\" { source = \"${var.s}\" }\n",
		"a.tf.json": `{"//": "c", "terraform": [{"required_providers": {"x": {"source": "a/x"}}}],
			"module": {"m": {"source": "./m"}, "n": [{"source": "${var.s}"}]}}`,
	} {
		file, err := ParseConfig(name, text)
		require.NoError(t, err, name)
		required := file.Blocks("terraform", 0)[0].Blocks("required_providers", 0)[0]
		assert.Equal(t, "a/x", required.Get("x").Get("source").String(), name)
		assert.Empty(t, required.Get("y").Text, name)

		calls := file.Blocks("module", 1)
		require.Len(t, calls, 2, name)
		assert.Equal(t, []string{"n"}, calls[1].Labels, name)
		_, isLiteral := calls[0].Get("source").Literal()
		assert.True(t, isLiteral, name)
		_, isLiteral = calls[1].Get("source").Literal()
		assert.False(t, isLiteral, name)

		_, err = ParseConfig(name, text[:len(text)-3])
		assert.Error(t, err, name)
	}
}

func TestIsConfigFile(t *testing.T) {
	for name, want := range map[string]bool{
		"a.tf": true, "a.tofu": true, "a.tf.json": true, "a.tofu.json": true, ".a.tf": false, "a.json": false, "a.tfvars": false,
	} {
		assert.Equal(t, want, IsConfigFile(name), name)
	}
}
