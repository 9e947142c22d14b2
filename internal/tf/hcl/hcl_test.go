package hcl

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestItemsAreNotMisledByBracesInText(t *testing.T) {
	const text = "\ufeff" + `# }
module "a" {
  source = "./a" /* } */
  name   = "${join("}", var.parts)}"
  script = <<-END
    }
  END
}
names = ["x", "y"]
`
	items, err := File(text).Items()
	require.NoError(t, err)
	require.Len(t, items, 2)
	require.Equal(t, []string{"a"}, items[0].Labels)
	names, ok := items[1].Value.Literals()
	require.True(t, ok)
	require.Equal(t, []string{"x", "y"}, names)

	attributes, err := items[0].Value.Items()
	require.NoError(t, err)
	require.Len(t, attributes, 3)
	source := attributes[0].Value
	require.Equal(t, `"./a"`, text[source.Offset:][:len(source.Text)])
}

func TestWhatIsNeverClosedIsAnError(t *testing.T) {
	for _, text := range []string{`a {`, `a = "b`, `a = [1`, "a = <<END\nb\n", `/* a`, `a = "${b"`, `a =`} {
		_, err := File(text).Items()
		require.Error(t, err, text)
	}
}

func TestOnlyAPlainStringIsALiteral(t *testing.T) {
	value, ok := File(`"a b"`).Literal()
	require.True(t, ok)
	require.Equal(t, "a b", value)
	for _, text := range []string{`"${a}"`, `"$${a}"`, `"a\n"`, `"a" == "b"`, `a`} {
		_, ok := File(text).Literal()
		require.False(t, ok, text)
	}
}

func TestQuoteLeavesNothingToInterpolate(t *testing.T) {
	require.Equal(t, `"$${a} %%{b} \"\\\n\u0001ü"`, Quote("${a} %{b} \"\\\n\x01ü"))
}
