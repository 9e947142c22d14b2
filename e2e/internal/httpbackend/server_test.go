package httpbackend

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLocksFaultsAndHistory(t *testing.T) {
	server, err := Start()
	require.NoError(t, err)
	defer server.Close()
	send := func(method, body string) int {
		req, err := http.NewRequestWithContext(t.Context(), method, server.URL("a/b"), strings.NewReader(body))
		require.NoError(t, err)
		reply, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		require.NoError(t, reply.Body.Close())
		return reply.StatusCode
	}
	const first, second = `{"ID":"1","Who":"a@h"}`, `{"ID":"2","Who":"b@h"}`

	server.Inject("a/b", Fault{Op: Lock, Times: 1, LoseReply: true})
	require.Equal(t, 502, send("LOCK", first))
	require.Equal(t, 423, send("LOCK", second))
	require.Equal(t, 423, send("UNLOCK", second))
	holder, err := server.AwaitLock(t.Context(), "a/b")
	require.NoError(t, err)
	require.Equal(t, "1", holder.ID)

	remove := server.Inject("", Fault{Op: Save, Status: 503})
	require.Equal(t, 503, send("POST", "lost"))
	require.Equal(t, 404, send("GET", ""))
	remove()
	require.Equal(t, 200, send("POST", "kept"))
	require.Equal(t, "kept", string(server.State("a/b")))

	require.Equal(t, 200, send("UNLOCK", ""))
	require.Equal(t, 200, send("LOCK", second))
	require.Equal(t, 200, send("UNLOCK", second))
	var seen []string
	for _, event := range server.History("a/b") {
		seen = append(seen, string(event.Op)+" "+event.Lock.Who)
	}
	require.Equal(t, []string{"lock a@h", "force-unlock a@h", "lock b@h", "unlock b@h"}, seen)
	require.Empty(t, server.History("other"))
}
