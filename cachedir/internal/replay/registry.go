package replay

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/workspace"
)

const (
	// patience is short, because no answer costs only a download.
	patience  = 3 * time.Second
	maxAnswer = 1 << 20
)

var (
	// ErrWithdrawn is the registry's answer that it has no such package.
	ErrWithdrawn = errors.New("the registry does not have the package")
	errCannotAsk = errors.New("the tool may get the provider by a route that only it can take")
)

// A Registry asks provider registries which checksums a release has now. It sends no credentials,
// and verifies no signature: an answer serves only to be compared with hashes that the tool itself
// has verified before. It serves one attempt at an init.
type Registry struct {
	routes func() workspace.Routes
	http   func() *http.Client
}

// NewRegistry returns a client that calls routes when it is first needed. A
// transport, unless nil, takes the place of the network.
func NewRegistry(routes func() workspace.Routes, transport http.RoundTripper) *Registry {
	c := &Registry{routes: sync.OnceValue(routes)}
	c.http = sync.OnceValue(func() *http.Client {
		if transport != nil {
			return &http.Client{Transport: transport}
		}
		return &http.Client{Transport: &http.Transport{
			Proxy:             func(req *http.Request) (*url.URL, error) { return c.routes().Proxy(req.URL) },
			TLSClientConfig:   &tls.Config{RootCAs: c.routes().Roots(), MinVersion: tls.VersionTLS12},
			ForceAttemptHTTP2: true,
		}}
	})
	return c
}

// CanAsk reports whether the tool would get the provider from its registry, as
// an anonymous client.
func (c *Registry) CanAsk(address string) bool { return c.routes().IsDirect(address) }

// Checksums returns, for each package, the sorted zh: hashes of all the files of
// its release, or why they are not known. It asks for all of them at once.
func (c *Registry) Checksums(ctx context.Context, releases []store.Release) ([][]string, []error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	hashes, errs := make([][]string, len(releases)), make([]error, len(releases))
	var asking sync.WaitGroup
	services := map[string]func() (*url.URL, error){} // each host is asked for its own once
	for i, release := range releases {
		host, _, _ := strings.Cut(release.Address, "/")
		if services[host] == nil {
			services[host] = sync.OnceValues(func() (*url.URL, error) { return c.discover(ctx, host) })
		}
		discover := services[host]
		asking.Go(func() { hashes[i], errs[i] = c.checksums(ctx, release, discover) })
	}
	asking.Wait()
	if slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, errCannotAsk) }) {
		c.http().CloseIdleConnections()
	}
	return hashes, errs
}

func (c *Registry) checksums(ctx context.Context, release store.Release, discover func() (*url.URL, error)) ([]string, error) {
	if !c.CanAsk(release.Address) {
		return nil, errCannotAsk
	}
	_, name, _ := strings.Cut(release.Address, "/")
	service, err := discover()
	if err != nil {
		return nil, err
	}
	goos, arch, _ := strings.Cut(release.Platform, "_")
	var download struct {
		Sum     string `json:"shasum"`
		SumsURL string `json:"shasums_url"`
	}
	at, err := c.getJSON(ctx, service.JoinPath(name, release.Version, "download", goos, arch), &download)
	if err == nil {
		at, err = at.Parse(download.SumsURL)
	}
	if err != nil {
		return nil, err
	}
	sums, _, err := c.get(ctx, at)
	if err != nil {
		return nil, err
	}
	var hashes []string
	for line := range strings.Lines(string(sums)) {
		if fields := strings.Fields(line); len(fields) > 0 {
			hashes = append(hashes, "zh:"+strings.ToLower(fields[0]))
		}
	}
	if !slices.Contains(hashes, "zh:"+strings.ToLower(download.Sum)) {
		return nil, ErrWithdrawn // the tool would refuse it
	}
	return workspace.Union(hashes), nil
}

// discover returns the base of the host's provider protocol.
func (c *Registry) discover(ctx context.Context, host string) (*url.URL, error) {
	at := &url.URL{Scheme: "https", Host: host, Path: "/.well-known/terraform.json"}
	var services struct {
		Providers string `json:"providers.v1"`
	}
	if services.Providers = c.routes().Service(host); services.Providers == "" {
		var err error
		if at, err = c.getJSON(ctx, at, &services); err != nil {
			return nil, err
		}
	}
	if services.Providers == "" {
		return nil, ErrWithdrawn
	}
	return at.Parse(services.Providers)
}

func (c *Registry) getJSON(ctx context.Context, at *url.URL, document any) (*url.URL, error) {
	body, at, err := c.get(ctx, at)
	if err == nil {
		err = json.Unmarshal(body, document)
	}
	return at, err
}

// get also returns where redirects have led, which relative links start from.
func (c *Registry) get(ctx context.Context, at *url.URL) ([]byte, *url.URL, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, at.String(), nil)
	if err != nil {
		return nil, nil, err
	}
	req.Header.Set("User-Agent", "procsafe")
	reply, err := c.http().Do(req)
	if err != nil {
		return nil, nil, err
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusOK:
		body, err := io.ReadAll(http.MaxBytesReader(nil, reply.Body, maxAnswer))
		return body, reply.Request.URL, err
	case http.StatusNotFound, http.StatusGone:
		return nil, nil, ErrWithdrawn
	default:
		return nil, nil, fmt.Errorf("the registry answered with status %d", reply.StatusCode)
	}
}
