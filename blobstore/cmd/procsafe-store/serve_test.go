package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"
)

// A slowStore has no object, and finishes no Put.
type slowStore struct{ store }

func (slowStore) Put(ctx context.Context, _ string, _ []byte) error {
	<-ctx.Done()
	return ctx.Err()
}

func (slowStore) Get(context.Context, string) ([]byte, error) { return nil, fs.ErrNotExist }

func TestASlowRequestHoldsUpNoOther(t *testing.T) {
	in, requests := io.Pipe()
	replies, out := io.Pipe()
	ended := make(chan error)
	go func() { ended <- serve(in, out, func() (store, error) { return slowStore{}, nil }) }()
	lines := bufio.NewScanner(replies)
	ask := func(request string) string {
		fmt.Fprintln(requests, request)
		require.True(t, lines.Scan())
		return lines.Text()
	}

	fmt.Fprintln(requests, `{"version":1,"id":1,"op":"put","name":"a","data":"aGk="}`)
	require.JSONEq(t, `{"version":1,"id":2,"missing":true,"error":"file does not exist"}`,
		ask(`{"version":1,"id":2,"op":"get","name":"a"}`))
	require.JSONEq(t, `{"version":1,"id":1,"error":"context canceled"}`, ask(`{"version":1,"id":1,"op":"cancel"}`))
	require.Contains(t, ask(`{"version":2,"id":3,"op":"get","name":"a"}`), "speaks protocol 1, not 2")
	require.NoError(t, requests.Close())
	require.NoError(t, <-ended)
}
