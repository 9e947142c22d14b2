package backend

import (
	"github.com/procsafe/procsafe/internal/disk"

	"cmp"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Target describes the state for the journal. What cannot be found out makes it less sure.
func (b Backend) Target() Target {
	if b.unread == errUnreadablePlan { //nolint:errorlint // it is never wrapped
		// The plan was most likely made for the directory's backend.
		if recorded, err := Recorded(b.inv); err == nil {
			likely := recorded.Target()
			likely.Access = ""
			return likely
		}
	}
	t := Target{
		Type: cmp.Or(b.Type, "local"), Workspace: b.Workspace, Dir: disk.RealPath(b.inv.Dir), DataDir: disk.RealPath(b.inv.DataDir),
		VarFiles: slices.DeleteFunc(b.inv.Values("var-file"), b.inv.IsStream),
	}
	for _, assignment := range b.inv.Values("var") {
		name, _, _ := strings.Cut(assignment, "=")
		t.Variables = append(t.Variables, name)
	}
	a, err := b.address()
	if b.unread != nil || !a.isLiteral() || len(a.required) == 0 {
		t.Name = withWorkspace("the state of "+t.Dir, t.Workspace)
		t.Selectors = map[string]string{"path": digest(t.Dir), "workspace": digest(t.Workspace)}
		return t
	}
	where, whereErr := b.locate(a)
	t.Name, t.Selectors = where.name, map[string]string{}
	for name, value := range where.selectors {
		t.Selectors[name] = digest(value)
	}
	if server := parseServer(where.server); server != nil {
		t.Host, t.Port = hostAndPort(server)
	}
	if err == nil && whereErr == nil {
		t.Access = digest(fmt.Sprintf("%q", []string{
			t.Type, fmt.Sprintf("%q", where.selectors), withoutSecrets(where.server), fmt.Sprintf("%q", where.access),
		}))
	}
	return t
}

// A location is a Target before it is hashed.
type location struct {
	name      string
	selectors map[string]string
	server    string
	access    []string // beyond the two above
}

func (b Backend) locate(a address) (l location, err error) {
	get, object := b.setting, path.Join(slices.Concat(a.required, a.optional)...)
	l = location{name: b.Type + ":" + object, selectors: map[string]string{"path": object, "workspace": b.Workspace}, access: a.hidden}
	switch b.Type {
	case "", "local":
		return location{name: object, selectors: map[string]string{"path": object}}, nil
	case "http":
		l = b.locateHTTP()
	case "s3":
		l, err = b.locateS3()
	case "gcs":
		l.name, l.server = "gs://"+object, a.hidden[0]
	case "consul":
		l.server = a.hidden[0]
	case "pg":
		l.selectors["database"] = path.Base(a.hidden[0])
	case "kubernetes":
		l.server, err = b.apiServer()
		l.selectors = map[string]string{"path": a.required[0] + "/" + b.Workspace + "-" + get("secret_suffix")}
		if server := parseServer(l.server); server != nil {
			l.selectors["cluster"] = cleanPath(server) // Rancher serves many on one host
			l.name += " on " + readable(server)
		}
	}
	l.name = withWorkspace(l.name, b.Workspace)
	return l, err
}

func (b Backend) locateHTTP() location {
	address := b.setting("address", "TF_HTTP_ADDRESS")
	l := location{name: "an http state", server: address, selectors: map[string]string{"path": ""}, access: []string{
		withoutSecrets(b.setting("lock_address", "TF_HTTP_LOCK_ADDRESS")),
		withoutSecrets(b.setting("unlock_address", "TF_HTTP_UNLOCK_ADDRESS")),
		// Some services have one address, and pick the state by who asks.
		b.setting("username", "TF_HTTP_USERNAME"), b.setting("client_certificate_pem", "TF_HTTP_CLIENT_CERTIFICATE_PEM"),
	}}
	headers, _ := asObject(b.config["headers"])
	for name, value := range headers {
		if !credentialName.MatchString(name) {
			l.selectors["header "+strings.ToLower(name)] = string(value)
		}
	}
	if parsed := parseServer(address); parsed != nil {
		l.access = append(l.access, parsed.User.Username())
		l.name, l.selectors["path"] = readable(parsed), cleanPath(parsed)
		for name, values := range parsed.Query() {
			if !credentialName.MatchString(name) {
				l.selectors["query "+digest(name)] = strings.Join(values, "&")
			}
		}
	}
	return l
}

func (b Backend) locateS3() (l location, err error) {
	get := b.setting
	object := get("key")
	if b.Workspace != "default" {
		object = path.Join(cmp.Or(get("workspace_key_prefix"), "env:"), b.Workspace, object)
	}
	l.name, l.selectors = "s3://"+get("bucket")+"/"+get("key"), map[string]string{"path": get("bucket") + "/" + object}
	l.server, err = b.s3Server()
	// Amazon's buckets have one name for everyone, but for its separate partitions.
	partition := awsPartition.FindString(get("region", "AWS_REGION", "AWS_DEFAULT_REGION"))
	l.access = []string{partition, get("dynamodb_table"), fmt.Sprint(get("use_lockfile") == "true")}
	if server := parseServer(l.server); server != nil {
		l.name += " on " + readable(server)
		// Elsewhere each tenant can have a bucket of that name. A session's key changes by the hour.
		if l.access = append(l.access, b.awsProfile()); get("token", "AWS_SESSION_TOKEN") == "" {
			l.access = append(l.access, get("access_key", "AWS_ACCESS_KEY_ID"))
		}
	}
	return l, err
}

var awsPartition = regexp.MustCompile(`^(cn|us-gov|us-iso\w*|eusc)-`)

func withWorkspace(name, workspace string) string {
	if workspace == "default" {
		return name
	}
	return name + ", workspace " + workspace
}

// parseServer returns nil for what names no host.
func parseServer(address string) *url.URL {
	if !strings.Contains(address, "://") {
		address = "https://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" {
		return nil
	}
	return parsed
}

func hostAndPort(server *url.URL) (host, port string) {
	host = strings.TrimSuffix(strings.ToLower(server.Hostname()), ".")
	if ip, err := netip.ParseAddr(host); err == nil && (ip.Unmap().IsLoopback() || ip.IsUnspecified()) {
		host = "localhost"
	} else if err == nil {
		host = ip.Unmap().String()
	}
	if port = strings.TrimLeft(server.Port(), "0"); port == "80" || port == "443" {
		port = ""
	}
	return host, port
}

func cleanPath(address *url.URL) string { return path.Clean("/" + address.Path) }

// tokenLike finds a part of a path that may be a credential: long, and of both letters and digits.
var tokenLike = regexp.MustCompile(`[^/]*(?:glpat-|[0-9A-Za-z]{20})[^/]*`)

// readable leaves out the user, the query, and what looks like a token.
func readable(address *url.URL) string {
	shown := tokenLike.ReplaceAllStringFunc(strings.TrimSuffix(cleanPath(address), "/"), func(part string) string {
		if strings.ContainsAny(part, "0123456789") {
			return "*"
		}
		return part
	})
	return strings.ToLower(address.Host) + shown
}
