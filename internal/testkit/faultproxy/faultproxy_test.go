package faultproxy

import (
	"context"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFaultStrikesOnceAtItsByteOverAllConnections(t *testing.T) {
	proxy := Start(t, Serve(t, func(_ context.Context, conn *net.TCPConn) { _, _ = io.WriteString(conn, "abcdef") }))
	proxy.Inject(Fault{Kind: Cut, After: 8})
	for _, want := range []string{"abcdef", "ab", "abcdef"} {
		conn, err := net.Dial("tcp", proxy.Addr)
		require.NoError(t, err)
		got, err := io.ReadAll(conn)
		require.NoError(t, err)
		require.NoError(t, conn.Close())
		require.Equal(t, want, string(got))
	}
	require.Equal(t, Counts{Connections: 3, Bytes: 14, Struck: 1}, proxy.Counts())
}
