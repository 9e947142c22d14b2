package workspace

import (
	"cmp"
	"crypto/x509"
	"errors"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/internal/tf/hcl"
)

// Routes say how the tool of one init reaches a registry.
type Routes struct {
	inv      tf.Invocation
	mirrors  []string          // that the tool searches by itself
	services map[string]string // from host blocks; "" if the block is not understood
	secured  []string          // in lower case, texts that name the hosts with credentials
	indirect bool              // every provider may come by a mirror, or with credentials
}

// Routes returns those of the init. What it does not understand counts
// as a route that only the tool can take.
func (c CLIConfig) Routes() Routes {
	routes := Routes{inv: c.inv, mirrors: c.impliedMirrors(), services: map[string]string{}}
	for _, entry := range c.inv.Env {
		name, _, _ := strings.Cut(entry, "=")
		if host, isToken := strings.CutPrefix(strings.ToLower(name), "tf_token_"); isToken {
			routes.secured = append(routes.secured, strings.NewReplacer("__", "-", "_", ".").Replace(host))
		}
	}
	for _, file := range c.credentials() {
		routes.secured = append(routes.secured, strings.ToLower(file.text))
		routes.indirect = routes.indirect || file.unread
	}
	for _, file := range c.files {
		items, err := hcl.File(file.text).Items()
		routes.indirect = routes.indirect || file.unread || err != nil
		for _, item := range items {
			routes.add(item)
		}
	}
	return routes
}

func (r *Routes) add(item hcl.Item) {
	host := strings.ToLower(strings.Join(item.Labels, " "))
	switch {
	case item.Name == "credentials" && len(item.Labels) == 1:
		r.secured = append(r.secured, host)
	case item.Name == "host" && len(item.Labels) == 1:
		service := providerService(item)
		if earlier, repeated := r.services[host]; repeated && earlier != service {
			service = ""
		}
		r.services[host] = service
	case item.Name == "provider_installation":
		methods, err := item.Value.Items()
		isMirror := func(method hcl.Item) bool { return method.Name != "direct" }
		r.indirect = r.indirect || err != nil || slices.ContainsFunc(methods, isMirror)
	case strings.HasPrefix(item.Name, "credentials") || item.Name == "host" || !item.IsBlock && !isIrrelevant(item):
		r.indirect = true
	}
}

func providerService(host hcl.Item) string {
	attributes, _ := host.Value.Items()
	for _, attribute := range attributes {
		services, _ := attribute.Value.Object()
		for _, service := range services {
			if attribute.Name == "services" && service.Name == "providers.v1" {
				location, _ := service.Value.Literal()
				return location
			}
		}
	}
	return ""
}

// IsDirect reports whether the tool is sure to get the provider from its
// registry, and with no credentials.
func (r Routes) IsDirect(address string) bool {
	host, _, _ := strings.Cut(address, "/")
	service, overridden := r.services[host]
	hasCredentials := func(text string) bool { return strings.Contains(text, host) }
	hasProvider := func(mirror string) bool {
		_, err := os.Lstat(filepath.Join(tf.Resolve(r.inv.StartDir, mirror), address))
		return !errors.Is(err, fs.ErrNotExist)
	}
	return !r.indirect && (!overridden || service != "") &&
		!slices.ContainsFunc(r.secured, hasCredentials) && !slices.ContainsFunc(r.mirrors, hasProvider)
}

// Service returns the URL that the configuration gives for a host's providers,
// or "" if the host has to be asked for it.
func (r Routes) Service(host string) string { return r.services[host] }

// Proxy returns the proxy that the tool would use for target, or nil. The
// standard library can tell that only for this process's own environment.
func (r Routes) Proxy(target *url.URL) (*url.URL, error) {
	getenv := func(name string) string { return cmp.Or(r.inv.Getenv(strings.ToUpper(name)), r.inv.Getenv(name)) }
	proxy, host := getenv(target.Scheme+"_proxy"), strings.ToLower(target.Hostname())
	ip, _ := netip.ParseAddr(host)
	if proxy == "" || host == "localhost" || ip.IsLoopback() {
		return nil, nil
	}
	port := ":" + cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme])
	for exception := range strings.SplitSeq(strings.ToLower(getenv("no_proxy")), ",") {
		exception = strings.TrimSpace(exception)
		network, _ := netip.ParsePrefix(exception)
		domain := strings.TrimPrefix(strings.TrimSuffix(exception, port), "*")
		inDomain := domain != "" && (host == domain || strings.HasSuffix(host, "."+strings.TrimPrefix(domain, ".")))
		if exception == "*" || network.Contains(ip) || inDomain {
			return nil, nil
		}
	}
	if !strings.Contains(proxy, "://") {
		proxy = "http://" + proxy
	}
	return url.Parse(proxy)
}

// Roots returns the certificates that the init's variables name, or nil if this
// process trusts the same. They can be fewer than the tool's, which costs a download.
func (r Routes) Roots() *x509.CertPool {
	file, dirs := r.inv.Getenv("SSL_CERT_FILE"), r.inv.Getenv("SSL_CERT_DIR")
	if file == os.Getenv("SSL_CERT_FILE") && dirs == os.Getenv("SSL_CERT_DIR") {
		return nil
	}
	files := []string{file}
	for _, dir := range filepath.SplitList(cmp.Or(dirs, "/etc/ssl/certs:/etc/pki/tls/certs")) {
		for _, name := range disk.Names(tf.Resolve(r.inv.Dir, dir)) {
			files = append(files, filepath.Join(dir, name))
		}
	}
	pool := x509.NewCertPool()
	for _, path := range files {
		text, _ := disk.ReadLimited(tf.Resolve(r.inv.Dir, path), maxConfigSize)
		pool.AppendCertsFromPEM(text)
	}
	return pool
}
