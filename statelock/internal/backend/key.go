package backend

import (
	"github.com/procsafe/procsafe/internal/disk"

	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/procsafe/procsafe/internal/tf"
)

// Key returns text that groups the runs on the command's state, and holds no
// secret. An init whose backend cannot be read gets a key for its directory.
func Key(inv tf.Invocation) (string, error) {
	b, err := Of(inv)
	if err == nil && b.Type == "" && b.unread == nil && inv.Subcommand != "init" {
		// A wrapper's first word, such as a script's path, is unlike any subcommand.
		if strings.ContainsFunc(inv.Subcommand, func(r rune) bool { return r != '-' && !unicode.IsLower(r) }) {
			return "", errors.New("the command is not terraform or tofu itself, and its directory is not initialised")
		}
		b, err = configured(inv, b.Workspace)
		if _, keyErr := b.key(); err == nil && keyErr != nil {
			return "init:" + disk.RealPath(inv.Dir), nil // the tool will ask for an init, and lock nothing
		}
	}
	if err != nil {
		return "", err
	}
	key, err := b.key()
	if err == nil || inv.Subcommand != "init" {
		return key, err
	}
	// Unless it is told to reconfigure, an init keeps the recorded backend or fails.
	if recorded, err := Recorded(inv); err == nil && recorded.Type == b.Type && b.Type != "" && !reconfigures(inv) {
		return recorded.key()
	}
	return "init:" + disk.RealPath(inv.Dir), nil
}

// DirectoryKey names the command's root module and data directory.
func DirectoryKey(inv tf.Invocation) string {
	return fmt.Sprintf("%s:%.12s", disk.RealPath(inv.Dir), digest(disk.RealPath(inv.DataDir)))
}

// An address is what tells one state of a backend from another.
type address struct {
	required []string // shown in the key
	optional []string // shown in the key, if set
	hidden   []string // only hashed: long, or not certain to be free of secrets
}

func (a address) isLiteral() bool {
	parts := slices.Concat(a.required, a.optional, a.hidden)
	return !slices.Contains(a.required, "") && !strings.Contains(strings.Join(parts, " "), unevaluated)
}

// HasKey reports whether key is the one that [Key] derives, and not a name that a caller chose.
func (b Backend) HasKey(key string) bool {
	derived, err := b.key()
	return err == nil && derived == key
}

var derivedKey = regexp.MustCompile(`(?s)^[a-z0-9]+:.*:([^:]+):[0-9a-f]{12}$`)

// WorkspaceOfKey returns "" for a key that was not derived from a backend.
func WorkspaceOfKey(key string) string {
	if match := derivedKey.FindStringSubmatch(key); match != nil {
		return match[1]
	}
	return ""
}

// LocalFile returns the state's path on the local backend, and else "".
func (b Backend) LocalFile() string {
	if a, err := b.address(); err == nil && b.unread == nil && cmp.Or(b.Type, "local") == "local" {
		return a.required[0]
	}
	return ""
}

// key names the journal's directory, which earlier releases share. It must stay as it is, even
// where it lumps states together.
func (b Backend) key() (string, error) {
	if b.unread != nil {
		return "", b.unread
	}
	a, err := b.address()
	if err != nil {
		return "", err
	}
	parts := slices.Concat(a.required, a.optional, a.hidden)
	if !a.isLiteral() {
		return "", fmt.Errorf("the settings of the %s backend are incomplete or not literal; run init first", b.Type)
	}
	kind, workspace := cmp.Or(b.Type, "local"), b.Workspace
	if (kind == "cloud" || kind == "remote") && a.optional[0] != "" {
		workspace = "default" // the block names the only one, which init then selects
	}
	name := path.Join(slices.Concat(a.required, a.optional)...)
	return fmt.Sprintf("%s:%s:%s:%.12s", kind, name, workspace, digest(fmt.Sprintf("%q", parts))), nil
}

// address leaves out credentials and tuning, which differ between users of a state.
func (b Backend) address() (a address, err error) {
	get := b.setting
	list := func(parts ...string) []string { return parts }
	// A setting that places only the workspaces other than the default one.
	ifNamed := func(value string) string {
		if b.Workspace == "default" {
			return ""
		}
		return value
	}
	switch b.Type {
	case "", "local":
		file := cmp.Or(get("path"), "terraform.tfstate")
		if b.Workspace != "default" {
			file = filepath.Join(cmp.Or(get("workspace_dir"), "terraform.tfstate.d"), b.Workspace, "terraform.tfstate")
		}
		a.required = list(disk.RealPath(tf.Resolve(b.inv.Dir, cmp.Or(b.inv.Value("state"), file))))
	case "s3":
		a.required = list(get("bucket"), get("key"))
		a.hidden = list(withoutSecrets(b.s3Endpoint()), ifNamed(cmp.Or(get("workspace_key_prefix"), "env:")))
	case "gcs":
		a.required, a.optional = list(get("bucket")), list(strings.Trim(get("prefix"), "/"))
		a.hidden = list(withoutSecrets(get("storage_custom_endpoint",
			"GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT", "GOOGLE_STORAGE_CUSTOM_ENDPOINT")))
	case "azurerm":
		a.required = list(get("storage_account_name"), get("container_name"), get("key"))
		a.hidden = list(cmp.Or(get("environment", "ARM_ENVIRONMENT"), "public"))
	case "http":
		location := withoutSecrets(get("address", "TF_HTTP_ADDRESS"))
		a.required, a.hidden = list(serverName(location)), list(location)
	case "kubernetes":
		a.required = list(cmp.Or(get("namespace", "KUBE_NAMESPACE"), "default"), get("secret_suffix"))
		var server string
		if server, err = b.apiServer(); server == "" {
			server = b.inv.Getenv("KUBERNETES_SERVICE_HOST")
		} else if !strings.Contains(server, unevaluated) {
			server = serverName(server)
		}
		a.hidden = list(server)
	case "consul":
		a.required = list(get("path"))
		a.hidden = list(withoutSecrets(get("address", "CONSUL_HTTP_ADDR")), get("datacenter"))
	case "pg":
		a.required = list(cmp.Or(get("schema_name", "PG_SCHEMA_NAME"), "terraform_remote_state"))
		a.hidden = list(b.database(), get("table_name", "PG_TABLE_NAME"))
	case "oss", "cos":
		a.required, a.optional = list(get("bucket")), list(get("prefix"), cmp.Or(get("key"), "terraform.tfstate"))
	case "oci":
		a.required = list(get("namespace"), get("bucket"), cmp.Or(get("key"), "terraform.tfstate"))
		a.hidden = list(get("region"), ifNamed(get("workspace_key_prefix")))
	case "remote", "cloud":
		a.required = list(cmp.Or(get("hostname", "TF_CLOUD_HOSTNAME"), "app.terraform.io"), get("organization", "TF_CLOUD_ORGANIZATION"))
		a.optional = list(get("workspaces.name"), get("workspaces.prefix"))
	default:
		err = fmt.Errorf("which settings of the %.40q backend choose the state is not known", b.Type)
	}
	return a, err
}

// setting returns the text of a setting, such as "endpoints.s3", or else that
// of the first of the variables that is set.
func (b Backend) setting(name string, variables ...string) (value string) {
	name, inner, isNested := strings.Cut(name, ".")
	raw := b.config[name]
	if block, isBlock := asObject(raw); isNested && isBlock {
		raw = block[inner]
	}
	if json.Unmarshal(raw, &value) != nil && json.Valid(raw) && !strings.ContainsAny(string(raw), "[{") {
		value = string(raw) // a number or a boolean
	}
	for _, variable := range variables {
		value = cmp.Or(value, b.inv.Getenv(variable))
	}
	return value
}

// asObject reads an object, or a list of one, as JSON can give a nested block.
func asObject(raw json.RawMessage) (object map[string]json.RawMessage, ok bool) {
	var list []json.RawMessage
	if json.Unmarshal(raw, &list) == nil && len(list) == 1 {
		raw = list[0]
	}
	return object, json.Unmarshal(raw, &object) == nil
}

// serverName is equal for the usual spellings of one server, or "" for no URL.
func serverName(server string) string {
	parsed := parseServer(strings.ToLower(server))
	if parsed == nil {
		return ""
	}
	return strings.Replace(strings.TrimSuffix(parsed.Host, ":443"), "localhost", "127.0.0.1", 1)
}

var credentialName = regexp.MustCompile(`(?i)token|secret|passw|credential|signature|^sig$|api.?key|^auth(orization)?$`)

// withoutSecrets drops the parts of a URL that differ between its users.
func withoutSecrets(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return address
	}
	query := parsed.Query()
	for name := range query {
		if credentialName.MatchString(name) {
			query.Del(name)
		}
	}
	parsed.User, parsed.Host, parsed.RawQuery = nil, strings.ToLower(parsed.Host), query.Encode()
	return strings.TrimSuffix(parsed.String(), "/")
}

// connectionField reads PostgreSQL's keyword = value form.
var connectionField = regexp.MustCompile(`(\w+)\s*=\s*('(?:[^'\\]|\\.)*'|\S*)`)

// database names the server and database of the pg backend.
func (b Backend) database() string {
	connection := b.setting("conn_str", "PG_CONN_STR")
	if strings.Contains(connection, unevaluated) {
		return connection
	}
	fields := url.Values{}
	if parsed, err := url.Parse(connection); err == nil && parsed.Scheme != "" {
		fields = parsed.Query()
		fields.Add("host", parsed.Hostname())
		fields.Add("port", parsed.Port())
		fields.Add("dbname", strings.TrimPrefix(parsed.Path, "/"))
		fields.Add("user", parsed.User.Username())
	} else {
		for _, match := range connectionField.FindAllStringSubmatch(connection, -1) {
			fields.Set(match[1], strings.Trim(match[2], "'"))
		}
	}
	get := func(name, variable string) string { return cmp.Or(fields.Get(name), b.inv.Getenv(variable)) }
	name := cmp.Or(get("dbname", "PGDATABASE"), get("user", "PGUSER"))
	return fmt.Sprintf("%s:%s/%s", get("host", "PGHOST"), cmp.Or(get("port", "PGPORT"), "5432"), name)
}
