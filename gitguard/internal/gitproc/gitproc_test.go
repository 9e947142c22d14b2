package gitproc

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/procsafe/procsafe/internal/proctable"
)

func TestAGitThatCannotBeInspectedCountsForItsUsersLocks(t *testing.T) {
	for _, row := range []struct {
		git   Git
		owner int
		holds bool
	}{
		{Git{User: 1}, 2, true},
		{Git{Opaque: true, User: 1}, 1, true},
		{Git{Opaque: true, User: 1}, 2, false},
		{Git{Opaque: true, User: 1}, AnyUser, true},
		{Git{Opaque: true, User: AnyUser}, 2, true},
	} {
		_, holds := Snapshot{Gits: []Git{row.git}}.MayHold(row.owner)
		assert.Equal(t, row.holds, holds, "%+v", row)
	}
}

func TestHidepidHidesOnlyOtherUsers(t *testing.T) {
	hidden := Snapshot{Visibility: proctable.Hidden, Self: 1}
	assert.Empty(t, hidden.BlindTo(1))
	assert.NotEmpty(t, hidden.BlindTo(2))
	assert.NotEmpty(t, Snapshot{Visibility: proctable.Missing, Self: 1}.BlindTo(1))
}
