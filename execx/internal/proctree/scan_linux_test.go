package proctree

import (
	"maps"
	"os"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/proctable"
)

func TestWaitingRunsShareOneFreshScan(t *testing.T) {
	began, finish := make(chan uint64), make(chan struct{})
	s := scanner{take: func(of scope) (*snapshot, error) {
		began <- of.since
		<-finish
		return newSnapshot(), nil
	}}
	var scans sync.WaitGroup
	scans.Go(func() { _, _ = s.scan(scope{since: 500}) })
	require.EqualValues(t, 500, <-began)
	for since := uint64(20); since > 10; since-- {
		scans.Go(func() { _, _ = s.scan(scope{since: since}) })
		require.Eventually(t, func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.next != nil && s.next.scope.since == since
		}, time.Minute, time.Millisecond)
	}
	close(finish)
	require.EqualValues(t, 11, <-began)
	scans.Wait() // a third scan would block
}

func TestAScanThatHangsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := scanner{take: func(scope) (*snapshot, error) {
			<-t.Context().Done()
			return newSnapshot(), nil
		}}
		_, err := s.scan(scope{})
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)

		time.Sleep(time.Second)
		began := time.Now()
		_, err = s.scan(scope{})
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.Zero(t, time.Since(began), "the next does not wait again")
	})
}

func TestMembers(t *testing.T) {
	table := newSnapshot()
	see := func(pid, parent, group int, start uint64, runs, stdout string) {
		entry := proctable.Process{PID: pid, PPID: parent, PGID: group, Start: start, State: 'S'}
		table.add(&process{Process: entry, runs: runs, outputs: [2]string{stdout}})
	}
	see(10, 5, 10, 100, "OURS-5", "")       // the leader
	see(11, 1, 10, 101, "", "")             // in the group
	see(12, 11, 12, 102, "", "")            // a member's child
	see(13, 1, 12, 103, "", "")             // in a member's group
	see(14, 1, 14, 104, "", "pipe:[7]")     // holds our output
	see(15, 1, 15, 105, "", "")             // seen earlier
	see(16, 1, 16, 106, "OURS-5,IN-10", "") // of a nested run
	see(17, 16, 17, 107, "", "")            // its child
	see(20, 5, 20, 108, "OTHER-5", "")      // another run
	see(21, 1, 21, 109, "", "")             // has the pid of one seen earlier
	see(22, 1, 22, 50, "", "pipe:[7]")      // was handed our output
	see(23, 12, 23, 60, "", "")             // child of an earlier owner of 12
	see(24, 1, 24, 110, "OURSELVES-5", "")  // has a longer id
	e := evidence{id: "OURS", leader: 10, group: 10, since: 100, pipes: []string{"pipe:[7]"}, known: map[int]member{
		15: {Process: proctable.Process{PID: 15, Start: 105}},
		21: {Process: proctable.Process{PID: 21, Start: 101}},
	}}
	found := e.members(table)
	require.Equal(t, []int{10, 11, 12, 13, 14, 15, 16, 17}, slices.Sorted(maps.Keys(found)))
	require.Equal(t, []int{10}, supervisorsOf(found[17].nested))

	e.groupOnly = true
	require.Equal(t, []int{10, 11}, slices.Sorted(maps.Keys(e.members(table))))
	e.group = 0
	require.Empty(t, e.members(table))
}
