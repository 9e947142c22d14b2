package backend

import (
	"encoding/json"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/tfcli"
)

// serverField finds a cluster's URL in a kubeconfig, whether YAML or JSON.
var serverField = regexp.MustCompile(`\bserver["']?\s*:\s*["']?([^\s"',}]+)`)

// clusters returns each API server that a run on the kubernetes backend may be
// using, whichever context it has chosen, or nil if that is not known.
func clusters(inv tfcli.Invocation) (servers []string) {
	recorded := settingsOf(inv)
	inCluster := string(recorded.Config["in_cluster_config"]) == "true" || inv.Getenv("KUBE_IN_CLUSTER_CONFIG") != ""
	if recorded.Type != "kubernetes" || inCluster {
		return nil
	}
	if host := recorded.get("host", "KUBE_HOST", inv); host != "" {
		return []string{serverName(host)}
	}
	var paths []string
	_ = json.Unmarshal(recorded.Config["config_paths"], &paths) // unset if it is no list
	paths = append(paths, filepath.SplitList(inv.Getenv("KUBE_CONFIG_PATHS"))...)
	if path := recorded.get("config_path", "KUBE_CONFIG_PATH", inv); path != "" {
		paths = append(paths, path)
	}
	for _, path := range paths {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(inv.Getenv("HOME"), rest)
		}
		config, err := readSettings(tfcli.Resolve(inv.Dir, path))
		if err != nil {
			return nil
		}
		for _, match := range serverField.FindAllStringSubmatch(config, -1) {
			servers = append(servers, serverName(match[1]))
		}
	}
	return servers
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
