package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/statelock"
)

const (
	defaultTimeout   = 15 * time.Second
	defaultClockSkew = time.Second
	// maxReply holds a page of Leases many times over.
	maxReply = 16 << 20
)

// objectName also keeps text from a lock from steering a request's path.
var objectName = regexp.MustCompile(`^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?$`)

// Options say where the Leases and the runners' pods are.
type Options struct {
	_ [0]func()

	// Server is the API server's URL, such as "https://kubernetes.default.svc".
	// It must not be a cache.
	Server string

	// Namespace is the backend's namespace, which holds the Leases.
	Namespace string

	// Lease names the one Lease that Unlock may release: see [LeaseName].
	// "" means whichever of the backend's Leases in Namespace has the lock's ID.
	Lease string

	// PodNamespace is that of the runners' pods. "" means Namespace.
	PodNamespace string

	// Pods is a [path.Match] pattern for the names of the runners' pods, such
	// as "tf-runner-*". The holder on any other host is Unknown. It must match
	// no host outside PodNamespace that uses the same states. "" matches all.
	Pods string

	// PodName returns the name of the pod that took a lock, or "" if it cannot
	// tell. It is for pods whose host name is not their name, as with
	// spec.hostname or hostNetwork. Nil means the host in the lock's Who. Pods
	// applies to its result.
	PodName func(statelock.Info) string

	// TrustDeletion makes a pod that was deleted or replaced count as Gone.
	// That proves only that the object is gone: after a forced deletion, a
	// node that is cut off can go on running the pod. It needs Pods, since a
	// laptop's host name names no pod either.
	TrustDeletion bool

	// ClockSkew is how far the clocks of a cluster's API servers may differ from
	// each other: a pod must be created that long after a Lease was taken to
	// count as a replacement. It need not cover the nodes. Zero means 1 second.
	ClockSkew time.Duration

	// Timeout bounds each request. Zero means 15 seconds.
	Timeout time.Duration

	// Logger is told what was found out about a pod, and of each release. Nil
	// means no log.
	Logger *slog.Logger
}

// A Cluster asks one API server. It is safe for concurrent use.
type Cluster struct {
	client *http.Client
	opts   Options
	ownPod string // this process's, if it is known to be a runner's
}

// New checks opts and makes no request. client must authenticate its requests,
// as the one from client-go's rest.HTTPClientFor does.
func New(client *http.Client, opts Options) (*Cluster, error) {
	if client == nil {
		return nil, errors.New("kube: the HTTP client is nil; pass one that authenticates to the API server")
	}
	opts.Server = strings.TrimRight(opts.Server, "/")
	opts.PodNamespace = cmp.Or(opts.PodNamespace, opts.Namespace)
	opts.ClockSkew = cmp.Or(opts.ClockSkew, defaultClockSkew)
	opts.Timeout = cmp.Or(opts.Timeout, defaultTimeout)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if err := opts.validate(); err != nil {
		return nil, fmt.Errorf("kube: %w", err)
	}
	return &Cluster{client: client, opts: opts}, nil
}

func (opts Options) validate() error {
	server, err := url.Parse(opts.Server)
	_, patternErr := path.Match(opts.Pods, "")
	switch {
	case err != nil || (server.Scheme != "https" && server.Scheme != "http") || server.Host == "" ||
		strings.ContainsAny(opts.Server, "?#"):
		return errors.New(`set Server to a URL such as "https://kubernetes.default.svc"`)
	case !objectName.MatchString(opts.Namespace):
		return fmt.Errorf("set Namespace to the backend's namespace, not %q", opts.Namespace)
	case !objectName.MatchString(opts.PodNamespace):
		return fmt.Errorf("set PodNamespace to the runners' namespace, not %q", opts.PodNamespace)
	case opts.Lease != "" && !objectName.MatchString(opts.Lease):
		return fmt.Errorf("set Lease to a name from LeaseName, not %q", opts.Lease)
	case patternErr != nil:
		return fmt.Errorf("the pattern Pods, %q: %w", opts.Pods, patternErr)
	case opts.TrustDeletion && opts.Pods == "":
		return errors.New(`TrustDeletion needs Pods, such as "tf-runner-*": a holder outside the cluster has no pod either`)
	case opts.ClockSkew < 0 || opts.Timeout < 0:
		return errors.New("ClockSkew and Timeout cannot be negative")
	}
	return nil
}

// A statusError is a reply other than 200, with the Status that came with it.
type statusError struct {
	request string
	code    int
	status  struct {
		Kind, Reason string
		Details      struct{ Kind, Name string }
	}
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%s: %d %s", e.request, e.code, http.StatusText(e.code))
	switch e.code {
	case http.StatusForbidden:
		text += "; grant the RBAC rule in this package's documentation"
	case http.StatusUnprocessableEntity:
		text += "; look for an admission policy or webhook that refuses the change"
	}
	return text
}

func hasStatus(err error, codes ...int) bool {
	var failure *statusError
	return errors.As(err, &failure) && slices.Contains(codes, failure.code)
}

// isNotFound tells the API server's word on that very object from any other 404.
func isNotFound(err error, resource, name string) bool {
	var failure *statusError
	return errors.As(err, &failure) && failure.code == http.StatusNotFound &&
		failure.status.Kind == "Status" && failure.status.Reason == "NotFound" &&
		failure.status.Details.Kind == resource && failure.status.Details.Name == name
}

type metadata struct {
	Name, UID         string
	CreationTimestamp time.Time
	Annotations       map[string]string
	ManagedFields     []struct {
		Time     time.Time
		FieldsV1 struct {
			Spec struct {
				HolderIdentity *struct{} `json:"f:holderIdentity"`
			} `json:"f:spec"`
		}
	}
}

// request returns the object that a GET, or a JSON Patch if there is one, gives.
func request[Object any](ctx context.Context, c *Cluster, resource string, patch []byte) (object Object, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.opts.Timeout)
	defer cancel()
	method := http.MethodGet
	if patch != nil {
		method = http.MethodPatch
	}
	req, err := http.NewRequestWithContext(ctx, method, c.opts.Server+resource, bytes.NewReader(patch))
	if err != nil {
		return object, err
	}
	req.Header.Set("Accept", "application/json")
	if patch != nil {
		req.Header.Set("Content-Type", "application/json-patch+json")
	}
	reply, err := c.client.Do(req)
	if err != nil {
		return object, err
	}
	defer reply.Body.Close()
	body := json.NewDecoder(io.LimitReader(reply.Body, maxReply))
	if reply.StatusCode != http.StatusOK {
		failure := &statusError{request: method + " " + req.URL.Path, code: reply.StatusCode}
		_ = body.Decode(&failure.status) // a proxy sends no Status
		return object, failure
	}
	if err := body.Decode(&object); err != nil {
		return object, fmt.Errorf("%s %s: reading the reply: %w", method, req.URL.Path, err)
	}
	return object, nil
}
