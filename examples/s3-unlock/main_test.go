package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/statelock"
)

// e2e/examplestest runs the whole program on MinIO, which also checks the signatures.
func TestOnlyTheLockThatWasReadIsDeleted(t *testing.T) {
	for name, test := range map[string]struct {
		read, atDelete string // the lock's ID at those moments, which is also its ETag
		ignoresIfMatch bool
		wantErr        string
	}{
		"the dead lock":        {read: "dead", atDelete: "dead"},
		"another lock":         {read: "live", atDelete: "live", wantErr: "changed hands"},
		"taken after the read": {read: "dead", atDelete: "live", wantErr: "changed hands"},
		"no conditions":        {read: "dead", atDelete: "dead", ignoresIfMatch: true, wantErr: "ignores If-Match"},
	} {
		t.Run(name, func(t *testing.T) {
			var deleted atomic.Bool
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				switch want := req.Header.Get("If-Match"); {
				case req.Method == http.MethodGet:
					w.Header().Set("ETag", test.read)
					fmt.Fprintf(w, `{"ID":%q}`, test.read)
				case want != "" && want != test.atDelete && !test.ignoresIfMatch:
					w.WriteHeader(http.StatusPreconditionFailed)
				case req.Method == http.MethodDelete && req.URL.Path == "/bucket/key.tflock":
					deleted.Store(true)
				}
			}))
			defer server.Close()

			client := s3{endpoint: server.URL, region: "us-east-1", keyID: "test", secret: "test"}
			err := client.Unlock(t.Context(), statelock.Info{ID: "dead", Path: "bucket/key"})
			if test.wantErr == "" {
				require.NoError(t, err)
			} else {
				require.ErrorContains(t, err, test.wantErr)
			}
			require.Equal(t, test.wantErr == "", deleted.Load())
		})
	}
}
