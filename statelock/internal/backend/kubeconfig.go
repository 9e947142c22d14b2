package backend

import (
	"cmp"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/procsafe/procsafe/internal/tf"
)

// A kubeconfig has the fields that lead to a server.
type kubeconfig struct {
	Clusters []struct {
		Name    string
		Cluster struct{ Server string }
	}
	Contexts []struct {
		Name    string
		Context struct{ Cluster string }
	}
	CurrentContext string `yaml:"current-context"`
}

// apiServer returns the URL that the kubernetes backend uses, or "" for the pod's own cluster.
func (b Backend) apiServer() (string, error) {
	if host := b.setting("host", "KUBE_HOST"); host != "" {
		return host, nil
	}
	paths := b.kubeconfigPaths()
	if len(paths) == 0 || b.setting("in_cluster_config", "KUBE_IN_CLUSTER_CONFIG") == "true" {
		return "", nil
	}
	config, err := b.readKubeconfigs(paths)
	if err != nil {
		return "", err
	}
	cluster := b.setting("config_context_cluster", "KUBE_CTX_CLUSTER")
	context := cmp.Or(b.setting("config_context", "KUBE_CTX"), config.CurrentContext)
	for _, entry := range config.Contexts {
		if entry.Name == context {
			cluster = cmp.Or(cluster, entry.Context.Cluster)
		}
	}
	for _, entry := range config.Clusters {
		if (entry.Name == cluster || len(config.Clusters) == 1) && entry.Cluster.Server != "" {
			return strings.TrimSpace(entry.Cluster.Server), nil
		}
	}
	return "", errors.New("the backend's kubeconfig is missing, or its context leads to no server")
}

func (b Backend) kubeconfigPaths() (paths []string) {
	if path := b.setting("config_path", "KUBE_CONFIG_PATH"); path != "" {
		return []string{path}
	}
	if json.Unmarshal(b.config["config_paths"], &paths) == nil && len(paths) > 0 {
		return paths
	}
	return filepath.SplitList(b.setting("config_paths", "KUBE_CONFIG_PATHS"))
}

// readKubeconfigs keeps the files' order, since the first to name something wins.
func (b Backend) readKubeconfigs(paths []string) (all kubeconfig, err error) {
	for _, path := range paths {
		text, err := readOptional(b.userPath(path))
		if err != nil {
			return all, err
		}
		var one kubeconfig
		if yaml.Unmarshal([]byte(text), &one) != nil {
			return all, errors.New("the backend's kubeconfig is not valid YAML") // the parser's error quotes it
		}
		all.Clusters, all.Contexts = append(all.Clusters, one.Clusters...), append(all.Contexts, one.Contexts...)
		all.CurrentContext = cmp.Or(all.CurrentContext, one.CurrentContext)
	}
	return all, nil
}

// userPath resolves a path from the backend's settings.
func (b Backend) userPath(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		path = filepath.Join(b.inv.Getenv("HOME"), rest)
	}
	return tf.Resolve(b.inv.Dir, path)
}
