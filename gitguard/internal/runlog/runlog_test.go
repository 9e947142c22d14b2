package runlog

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/alive"
)

func begin(t *testing.T) (Log, Record) {
	log := Log{Lease: filepath.Join(t.TempDir(), "lease")}
	require.NoError(t, os.WriteFile(log.Lease, nil, 0o600))
	record, err := log.Begin(filepath.Dir(log.Lease), "fetch", time.Time{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = record.Release() })
	return log, record
}

func only(t *testing.T, log Log) Run {
	runs, err := log.Read()
	require.NoError(t, err)
	require.Len(t, runs, 1)
	return runs[0]
}

func TestARunIsOverOnlyOnceItsHoldIsFree(t *testing.T) {
	log, record := begin(t)
	require.False(t, only(t, log).Over())
	require.NoError(t, record.Release())
	require.Equal(t, alive.Supported, only(t, log).Over())

	_, err := End(record.Path, Killed)
	require.NoError(t, err)
	run := only(t, log)
	require.True(t, run.Over())
	require.Equal(t, Killed, run.Outcome)
	require.Equal(t, "fetch", run.Command)
}

func TestATornRecordIsNoEvidenceAndANewerOneIsAnError(t *testing.T) {
	log, record := begin(t)
	require.NoError(t, os.WriteFile(record.Path, []byte(`{"version":1,"started":"20`), 0o600))
	require.True(t, only(t, log).Torn())

	require.NoError(t, os.WriteFile(record.Path, []byte(`{"version":2}`), 0o600))
	_, err := log.Read()
	require.ErrorContains(t, err, "format version 2")
}
