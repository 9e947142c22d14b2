package kubetest

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/procsafe/procsafe/e2e/internal/manual"
	"github.com/procsafe/procsafe/internal/testkit"
)

// RoundTripper adapts a function, to put a hook in front of a client.
type RoundTripper func(*http.Request) (*http.Response, error)

// RoundTrip calls the function.
func (f RoundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// Client returns a client that is logged in as [Admin] or [Runner].
func (s *Server) Client(user string) *http.Client {
	return &http.Client{Timeout: time.Minute, Transport: RoundTripper(func(req *http.Request) (*http.Response, error) {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+user)
		return s.transport.RoundTrip(req)
	})}
}

// Do sends JSON as [Admin], a PATCH as a merge patch. Any reply but 2xx is an error.
func (s *Server) Do(method, path, body string) ([]byte, error) {
	req, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		req.Header.Set("Content-Type", "application/merge-patch+json")
	}
	reply, err := s.Client(Admin).Do(req)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	data, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode/100 != 2 {
		err = fmt.Errorf("%s %s: %s: %s", method, path, reply.Status, data)
	}
	return data, err
}

// A Namespace is one test's own, with one Terraform state in it.
type Namespace struct {
	*Server
	Name string
	t    testing.TB
}

// Suffix is the secret_suffix of a Namespace's state, and Lease its lock.
const (
	Suffix = "state"
	Lease  = "lock-tfstate-default-" + Suffix
)

// NewNamespace creates a namespace whose methods fail t.
func (s *Server) NewNamespace(t testing.TB) *Namespace {
	n := &Namespace{Server: s, Name: "test-" + strings.ToLower(rand.Text()), t: t}
	n.Must(http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(`{"metadata":{"name":%q}}`, n.Name))
	return n
}

// Must is [Server.Do] with NS in the path standing for the namespace's part.
func (n *Namespace) Must(method, path, body string) []byte {
	n.t.Helper()
	data, err := n.Do(method, strings.Replace(path, "NS", "namespaces/"+n.Name, 1), body)
	require.NoError(n.t, err)
	return data
}

// HCL returns a whole terraform block that selects the state.
func (n *Namespace) HCL() string {
	return fmt.Sprintf(`terraform {
  backend "kubernetes" {
    secret_suffix = %q
    namespace     = %q
    config_path   = %q
  }
}
`, Suffix, n.Name, n.Kubeconfig())
}

// Kubeconfig returns the path of a file that leads to the server.
func (s *Server) Kubeconfig() string { return s.path("kubeconfig") }

// Leases is the path of the namespace's Leases, for [Namespace.Must].
const Leases = "/apis/coordination.k8s.io/v1/NS/leases"

// Holder returns the ID of the state's lock, or "".
func (n *Namespace) Holder() string {
	var list struct {
		Items []struct {
			Spec struct{ HolderIdentity string }
		}
	}
	require.NoError(n.t, json.Unmarshal(n.Must(http.MethodGet, Leases+"?fieldSelector=metadata.name="+Lease, ""), &list))
	if len(list.Items) == 0 {
		return ""
	}
	return list.Items[0].Spec.HolderIdentity
}

// SetHolder gives the state's lock to a plan on some other host.
func (n *Namespace) SetHolder(id, who string, created time.Time) {
	info := fmt.Sprintf(`{"ID":%q,"Operation":"OperationTypePlan","Who":%q,"Created":%q}`, id, who, created.UTC().Format(time.RFC3339Nano))
	lease := fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"tfstate":"true"},"annotations":{"app.terraform.io/lock-info":%q}},
"spec":{"holderIdentity":%q}}`, Lease, info, id)
	if _, err := n.Do(http.MethodPatch, strings.Replace(Leases, "NS", "namespaces/"+n.Name, 1)+"/"+Lease, lease); err != nil {
		n.Must(http.MethodPost, Leases, lease)
	}
}

// CreatePod returns the new pod's creation time.
func (n *Namespace) CreatePod(name string) time.Time {
	var pod struct {
		Metadata struct{ CreationTimestamp time.Time }
	}
	require.NoError(n.t, json.Unmarshal(n.Must(http.MethodPost, "/api/v1/NS/pods",
		fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"nodeName":"node","containers":[{"name":"runner","image":"none"}]}}`, name)), &pod))
	return pod.Metadata.CreationTimestamp
}

// DeletePod removes a pod at once, as when its node has gone.
func (n *Namespace) DeletePod(name string) {
	n.Must(http.MethodDelete, "/api/v1/NS/pods/"+name+"?gracePeriodSeconds=0", "")
}

// GrantDocumentedRoles gives [Runner] the Roles that docs/kubernetes.md prints, so that the tests prove
// them to be enough. The pods are in n, and the backend's Leases in leases.
func (n *Namespace) GrantDocumentedRoles(leases *Namespace) {
	block := manual.Blocks(n.t, "docs/kubernetes.md", "apiVersion: rbac")[0]
	block = strings.NewReplacer("runners", n.Name, "infra", leases.Name).Replace(block)
	for text := range strings.SplitSeq(block, "---\n") {
		var role map[string]any
		var named struct {
			Metadata struct{ Name, Namespace string }
		}
		require.NoError(n.t, errors.Join(yaml.Unmarshal([]byte(text), &role), yaml.Unmarshal([]byte(text), &named)))
		body, err := json.Marshal(role)
		require.NoError(n.t, err)
		rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + named.Metadata.Namespace
		n.Must(http.MethodPost, rbac+"/roles?fieldValidation=Strict", string(body))
		n.Must(http.MethodPost, rbac+"/rolebindings", fmt.Sprintf(
			`{"metadata":{"name":%[1]q},"subjects":[{"kind":"User","name":%q}],"roleRef":{"kind":"Role","name":%[1]q}}`,
			named.Metadata.Name, Runner))
	}
	// The authorizer learns of them through a watch.
	for _, path := range []string{"/api/v1/namespaces/" + n.Name, strings.Replace(Leases, "NS", "namespaces/"+leases.Name, 1)} {
		require.Eventually(n.t, func() bool {
			reply, err := n.Client(Runner).Get(n.URL + path)
			return err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK
		}, testkit.Patience, 10*time.Millisecond)
	}
}
