package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock"
	"github.com/procsafe/procsafe/statelock/internal/backend"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount/"

var (
	// serviceNames lead from any pod to its own API server.
	serviceNames = []string{"kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local"}

	namespaceInKey = regexp.MustCompile(`^kubernetes:([^/:]+)/`)
)

// InPod is [New] for the cluster that this process runs in, with its pod's service account. It sets
// Server, and PodNamespace to the pod's own. It makes no request.
//
// hasLease reports that the command ws uses the kubernetes backend on this very cluster. Namespace is then
// that backend's. Otherwise use [Cluster.Liveness] alone, since [Cluster.Unlock] would find no lock.
//
// TrustDeletion needs more here: a pattern with some plain text, and if that matches this pod's host name, a pod
// of that name. Where host names are not the pods' names, every live holder would look deleted.
func InPod(ws statelock.Workspace, opts Options) (cluster *Cluster, hasLease bool, err error) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	if host == "" || port == "" {
		return nil, false, errors.New("kube: this is no pod: KUBERNETES_SERVICE_HOST or KUBERNETES_SERVICE_PORT is not set")
	}
	if opts.TrustDeletion && !hasPlainText(opts.Pods) {
		return nil, false, errors.New(`kube: the pattern would match hosts that are no pods: write one such as "*-tf-runner"`)
	}
	namespace, namespaceErr := os.ReadFile(serviceAccountDir + "namespace")
	certificates, certificatesErr := os.ReadFile(serviceAccountDir + "ca.crt")
	_, tokenErr := os.ReadFile(serviceAccountDir + "token")
	roots := x509.NewCertPool()
	if errors.Join(namespaceErr, certificatesErr, tokenErr) != nil || !roots.AppendCertsFromPEM(certificates) {
		return nil, false, errors.New("kube: no service account is in " + serviceAccountDir + ": set automountServiceAccountToken")
	}

	opts.Server, opts.PodNamespace = "https://"+net.JoinHostPort(host, port), strings.TrimSpace(string(namespace))
	if opts.Namespace, hasLease = leaseNamespace(ws, host, port); !hasLease {
		opts.Namespace = opts.PodNamespace
	}
	client := &http.Client{
		Transport: serviceAccount{&http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}}},
		// The token would go along.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if cluster, err = New(client, opts); err != nil {
		return nil, false, err
	}
	ownHost, _ := os.Hostname() // without one, no pod is ours
	if isRunner, _ := path.Match(opts.Pods, ownHost); isRunner && opts.PodName == nil {
		cluster.ownPod = ownHost
	}
	return cluster, hasLease, nil
}

var characterClass = regexp.MustCompile(`\[[^]]*]`)

func hasPlainText(pattern string) bool {
	return strings.ContainsFunc(characterClass.ReplaceAllString(pattern, ""), unicode.IsLetter)
}

// leaseNamespace returns the namespace of the command's backend, if that surely is on the API server at host and port.
func leaseNamespace(ws statelock.Workspace, host, port string) (namespace string, isHere bool) {
	inv, err := tf.Parse(ws.Dir, ws.Args, ws.Env)
	if err != nil {
		return "", false
	}
	used, usedErr := backend.Of(inv)
	key, keyErr := backend.Key(inv)
	target, match := used.Target(), namespaceInKey.FindStringSubmatch(key)
	if errors.Join(usedErr, keyErr) != nil || used.Type != "kubernetes" || !target.IsKnown() || match == nil {
		return "", false
	}
	if net.ParseIP(host).IsLoopback() {
		host = "localhost" // as a Target spells it
	}
	isByAddress := target.Host == host && cmp.Or(target.Port, "443") == port
	// A backend that names no server uses the pod's own.
	return match[1], target.Host == "" || slices.Contains(serviceNames, target.Host) || isByAddress
}

// serviceAccount reads the token for each request: the kubelet replaces it, and an apply can outlast one.
type serviceAccount struct{ next http.RoundTripper }

func (s serviceAccount) RoundTrip(req *http.Request) (*http.Response, error) {
	token, err := os.ReadFile(serviceAccountDir + "token")
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	return s.next.RoundTrip(req)
}

// checkOwnPod fails if a runner that surely lives, this one, would look deleted too.
func (c *Cluster) checkOwnPod(ctx context.Context, pods string) error {
	if c.ownPod == "" {
		return nil
	}
	_, err := request[pod](ctx, c, pods+c.ownPod, nil)
	if isNotFound(err, "pods", c.ownPod) {
		return fmt.Errorf("no pod has this runner's host name either, %s, so a missing one proves nothing", c.ownPod)
	}
	return err
}
