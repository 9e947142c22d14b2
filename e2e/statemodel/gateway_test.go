package statemodel

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A gateway stands between one story's tools and the backend. A story moves one run at a time, so a fault that is set
// here meets the run that it is meant for.
type gateway struct {
	*httptest.Server
	refusesSaves atomic.Bool
	nextLock     atomic.Pointer[stall] // for the next request about a lock
	nextPause    atomic.Pointer[stall] // for the next request for pausePath
	skews        sync.Map              // how far the clock of a lock's holder is off, by the lock's ID
}

// pausePath serves an empty state, so that a terraform_remote_state can keep a plan waiting while it has its lock.
const pausePath = "/pause"

// A stall keeps one request waiting until open is closed. It is dropped if its client goes first.
type stall struct{ arrived, open, answered chan struct{} }

func newStall() *stall { return &stall{make(chan struct{}), make(chan struct{}), make(chan struct{})} }

func newGateway(b backend) (*gateway, error) {
	address, transport := b.upstream()
	target, err := url.Parse(address)
	if err != nil {
		return nil, err
	}
	proxy := &httputil.ReverseProxy{
		Transport: transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = r.In.Host // S3 signs it
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
	g := &gateway{}
	proxy.ModifyResponse = func(reply *http.Response) error {
		if !b.isAboutLock(reply.Request) {
			return nil
		}
		return g.skewLock(reply)
	}
	g.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var s *stall
		if r.URL.Path == pausePath {
			s = g.nextPause.Swap(nil)
		} else if b.isAboutLock(r) {
			s = g.nextLock.Swap(nil)
		}
		if s != nil {
			defer close(s.answered)
			if !s.wait(r) {
				return
			}
		}
		switch {
		case r.URL.Path == pausePath:
			_, _ = io.WriteString(w, `{"version":4,"serial":1,"lineage":"pause"}`)
		case g.refusesSaves.Load() && b.isSave(r):
			w.WriteHeader(http.StatusForbidden) // which no client retries
		default:
			proxy.ServeHTTP(w, r)
		}
	}))
	return g, nil
}

func (s *stall) wait(r *http.Request) (stillWanted bool) {
	// The server notices that a client has gone only once the body has been read.
	body, err := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	close(s.arrived)
	select {
	case <-s.open:
		return err == nil
	case <-r.Context().Done():
		return false
	}
}

func (g *gateway) skewLock(reply *http.Response) error {
	body, err := io.ReadAll(reply.Body)
	err = errors.Join(err, reply.Body.Close())
	for key, value := range g.skews.Range {
		id, _ := key.(string)
		if skew, _ := value.(time.Duration); skew != 0 && bytes.Contains(body, []byte(id)) {
			body = shifted(body, skew)
			maps.DeleteFunc(reply.Header, func(name string, _ []string) bool { return strings.HasPrefix(name, "X-Amz-Checksum") })
		}
	}
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return err
}
