package checkout

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAConeIsReadBackFromItsPatterns(t *testing.T) {
	for _, cone := range []Cone{nil, {}, {"a"}, {"a/b/c", "a/d", "e"}, {`a/[b]*\c`}} {
		assert.Equal(t, cone, parseCone(cone.patterns()))
	}
	assert.Nil(t, parseCone("/*\n!/*/\n/a/\n!*.tfstate\n"))
}
