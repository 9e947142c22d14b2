package storykit

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

type tale struct{ Plot }

func (s tale) String() string    { return s.Text("tofu") }
func (tale) With(plot Plot) tale { return tale{plot} }

func TestShrinkingKeepsOnlyWhatThatKindOfFailureNeeds(t *testing.T) {
	_, long, err := Parse("tofu chdir mirror; module net; copy; run init -json -upgrade; prune; run plan -json", 1)
	require.NoError(t, err)
	play := func(_ *testing.T, s tale) (*Failure, []string) {
		switch {
		case !s.Has("mirror"):
			return &Failure{Plot: s.Plot, Kind: "another"}, nil
		case strings.Contains(s.String(), "-upgrade"):
			return &Failure{Plot: s.Plot, Kind: "upgrade"}, nil
		}
		return nil, nil
	}
	failed := shortest(t, tale{long}, &Failure{Plot: long, Kind: "upgrade"}, play)
	require.Equal(t, "tofu mirror; run init -upgrade; run plan", failed.Plot.Text("tofu"))
}

func TestParseRefusesWhatIsMissing(t *testing.T) {
	for text, want := range map[string]string{"tofu; plan": "setting of 2 words", "tofu http; plan;": "step 2 is empty"} {
		_, _, err := Parse(text, 2)
		require.ErrorContains(t, err, want)
	}
}
