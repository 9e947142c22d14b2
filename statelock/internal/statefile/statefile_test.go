package statefile

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func state(t *testing.T, instances string) State {
	parsed, err := Parse([]byte(`{"version":4,"resources":[{"module":"module.m","mode":"managed","type":"t","name":"n","instances":[` + instances + `]}]}`))
	require.NoError(t, err)
	return parsed
}

func TestCompareGoesByInstanceAndValue(t *testing.T) {
	ours := state(t, `{"index_key":"a","attributes":{"x": 1}},{"index_key":"b","attributes":{"x":1}},{"index_key":"c"}`)
	theirs := state(t, `{"index_key":"a","attributes":{"x":1}},{"index_key":"b","attributes":{"x":2}},{"index_key":7}`)
	require.Equal(t, []Difference{{"module.m.t.n[7]", true, false}, {`module.m.t.n["b"]`, true, true}, {`module.m.t.n["c"]`, false, true}}, Compare(ours, theirs))
}

func TestOnlyAStateParses(t *testing.T) {
	for _, text := range []string{"", "null", "{}", "Using v1.9\n" + `{"version":4}`, `{"version":4}bye`, `{"version":5}`} {
		_, err := Parse([]byte(text))
		require.ErrorIs(t, err, ErrNoState, text)
	}
}

func TestASuccessorKeepsAllButItsRevision(t *testing.T) {
	next, err := Successor([]byte(`{"version":4,"serial":9,"lineage":"ours","big":12345678901234567890}`), Revision{"theirs", 2})
	require.NoError(t, err)
	require.Equal(t, `{"big":12345678901234567890,"lineage":"theirs","serial":3,"version":4}`, string(next))
	next, err = Successor([]byte(`{"version":4,"lineage":""}`), Revision{})
	require.NoError(t, err)
	require.NotContains(t, string(next), `"lineage":""`)
}
