package backend

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
)

// placeSettings are those that choose the state, each with the variable that it
// defaults to. The first is required. For other backends every setting counts.
var placeSettings = map[string][]struct{ name, variable string }{
	"http":       {{"address", "TF_HTTP_ADDRESS"}},
	"kubernetes": {{"secret_suffix", ""}, {"namespace", "KUBE_NAMESPACE"}},
	"s3":         {{"bucket", ""}, {"key", ""}},
	"gcs":        {{"bucket", ""}, {"prefix", ""}},
	"azurerm":    {{"storage_account_name", ""}, {"container_name", ""}, {"key", ""}},
}

// Place is a hash that is equal for runs on one state, or "" if the state is
// unknown. It is all that version 1 of the journal knows of a run's
// state, so the way it is computed cannot change.
func (b Backend) Place() string {
	var values []string
	for _, setting := range placeSettings[b.Type] {
		value := b.setting(setting.name, setting.variable)
		if setting.name == "namespace" {
			value = cmp.Or(value, "default")
		} else if parsed, err := url.Parse(value); err == nil && setting.name == "address" {
			parsed.User = nil
			value = parsed.String()
		}
		values = append(values, value)
	}
	address := fmt.Sprintf("%q", values)
	if values == nil && len(b.config) > 0 {
		address = b.allSettings()
	} else if values == nil || values[0] == "" {
		return ""
	}
	return digest(fmt.Sprintf("%q %q %s", b.Type, b.Workspace, address))
}

func digest(text string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(text))) }
