package lockfile_test

import (
	"context"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/procsafe/procsafe/lockfile"
)

func TestGoroutinesExcludeEachOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a", "b")
	var inside sync.Mutex
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			for range 200 {
				assert.NoError(t, lockfile.Do(t.Context(), path, lockfile.Options{Inherit: i%2 == 0}, func(context.Context) error {
					if assert.True(t, inside.TryLock()) {
						inside.Unlock()
					}
					return nil
				}))
			}
		})
	}
	wg.Wait()
}
