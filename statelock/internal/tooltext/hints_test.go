package tooltext

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoPhraseIsSkipped(t *testing.T) {
	for _, phrase := range slices.Concat(hints[:], lockFailures, quotingErrors, provisioners, valueHeadings,
		applySigns, releaseFailures, saveFailures, lockDoubts, abruptEnds, copyOffers) {
		require.True(t, mayMatter(phrase), phrase)
	}
	require.False(t, mayMatter("aws_instance.web: Refreshing state... [id=i-0123456789]"))
}
