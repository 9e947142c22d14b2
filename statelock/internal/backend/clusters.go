package backend

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/tfcli"
)

var (
	// kubeconfigField finds the fields that lead to a server, in YAML or JSON.
	kubeconfigField = regexp.MustCompile(`(?m)(?:^|[\s{,])["']?(clusters|contexts|users|extensions|current-context|name|cluster|server)["']?[ \t]*:[ \t]*["']?([^\s"',{}\[\]]*)`)
	yamlComment     = regexp.MustCompile(`(?m)(^|\s)#.*$`)
)

// clusters returns each API server that a run on the kubernetes backend may be
// using, whichever context it has chosen, or nil if that is not known.
func (b Backend) clusters() (servers []string) {
	if b.Type != "kubernetes" || b.inCluster() {
		return nil
	}
	if host := b.setting("host", "KUBE_HOST"); host != "" {
		return []string{serverName(host)}
	}
	config, err := b.kubeconfig()
	if err != nil {
		return nil
	}
	return config.servers
}

// cluster returns the API server that a run on the kubernetes backend uses.
func (b Backend) cluster() (string, error) {
	if host := b.setting("host", "KUBE_HOST"); strings.Contains(host, unevaluated) {
		return host, nil
	} else if host != "" {
		return serverName(host), nil
	}
	config, err := b.kubeconfig()
	switch {
	case b.inCluster() || (err == nil && len(config.servers) == 0):
		return b.inv.Getenv("KUBERNETES_SERVICE_HOST"), nil
	case err != nil:
		return "", err
	case len(config.servers) == 1:
		return config.servers[0], nil
	}
	context := cmp.Or(b.setting("config_context", "KUBE_CTX"), config.currentContext)
	name := cmp.Or(b.setting("config_context_cluster", "KUBE_CTX_CLUSTER"), paired(config.contextNames, config.contextClusters, context))
	if server := paired(config.clusterNames, config.servers, name); server != "" {
		return server, nil
	}
	return "", errors.New("the kubeconfig has several clusters, and which one the backend uses is not clear; set its host")
}

func (b Backend) inCluster() bool {
	return b.setting("in_cluster_config", "KUBE_IN_CLUSTER_CONFIG") == "true"
}

// A kubeconfig has the fields of the backend's kubeconfig files, in order. Each
// entry of a list has one name and one value, so they pair up by position.
type kubeconfig struct {
	clusterNames, servers         []string
	contextNames, contextClusters []string
	currentContext                string
}

func paired(names, values []string, name string) string {
	if at := slices.Index(names, name); at >= 0 && len(names) == len(values) {
		return values[at]
	}
	return ""
}

func (b Backend) kubeconfig() (config kubeconfig, err error) {
	var paths []string
	if path := b.setting("config_path", "KUBE_CONFIG_PATH"); path != "" {
		paths = []string{path}
	} else if json.Unmarshal(b.config["config_paths"], &paths) != nil || len(paths) == 0 {
		paths = filepath.SplitList(b.setting("config_paths", "KUBE_CONFIG_PATHS"))
	}
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(b.inv.Getenv("HOME"), rest)
		}
		text, err := readOptional(tfcli.Resolve(b.inv.Dir, path))
		if err != nil {
			return config, err
		}
		config.read(text)
	}
	if len(paths) > 0 && len(config.servers) == 0 {
		return config, errors.New("the backend's kubeconfig is missing or names no server")
	}
	return config, nil
}

func (c *kubeconfig) read(text string) {
	list, inExtension := "", false
	for _, match := range kubeconfigField.FindAllStringSubmatch(yamlComment.ReplaceAllString(text, ""), -1) {
		switch field, value := match[1], match[2]; {
		case field == "clusters" || field == "contexts" || field == "users":
			list, inExtension = field, false
		case field == "current-context":
			c.currentContext = cmp.Or(c.currentContext, value)
		case field == "extensions" || (field == "name" && inExtension):
			inExtension = field == "extensions" // an extension has a name of its own
		case list == "clusters" && field == "server":
			c.servers = append(c.servers, serverName(value))
		case list == "clusters" && field == "name":
			c.clusterNames = append(c.clusterNames, value)
		case list == "contexts" && field == "name":
			c.contextNames = append(c.contextNames, value)
		case list == "contexts" && field == "cluster":
			c.contextClusters = append(c.contextClusters, value)
		}
	}
}

// serverName is equal for the usual spellings of one server, or "" for no URL.
func serverName(server string) string {
	if !strings.Contains(server, "://") {
		server = "https://" + server
	}
	parsed, err := url.Parse(strings.ToLower(server))
	if err != nil || parsed.Hostname() == "" {
		return ""
	}
	return strings.Replace(strings.TrimSuffix(parsed.Host, ":443"), "localhost", "127.0.0.1", 1)
}

// mayOverlap is false only if both runs' clusters are known, and differ.
func mayOverlap(ours, theirs []string) bool {
	unknown := func(servers []string) bool { return len(servers) == 0 || slices.Contains(servers, "") }
	return unknown(ours) || unknown(theirs) || slices.ContainsFunc(ours, func(server string) bool { return slices.Contains(theirs, server) })
}
