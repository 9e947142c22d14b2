package backend

import (
	"cmp"
	"encoding/json"
	"strings"
)

// s3Endpoint returns the one that the backend's settings or variables name, or "".
func (b Backend) s3Endpoint() string {
	return cmp.Or(b.setting("endpoints.s3"), b.setting("endpoint", "AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL"))
}

func (b Backend) awsProfile() string {
	return cmp.Or(b.setting("profile", "AWS_PROFILE", "AWS_DEFAULT_PROFILE"), "default")
}

// s3Server returns the URL that the s3 backend uses, or "" for Amazon's. A profile can name it too.
func (b Backend) s3Server() (string, error) {
	if endpoint := b.s3Endpoint(); endpoint != "" {
		return endpoint, nil
	}
	var paths []string
	if json.Unmarshal(b.config["shared_config_files"], &paths) != nil || len(paths) == 0 {
		paths = []string{cmp.Or(b.inv.Getenv("AWS_SHARED_CONFIG_FILE"), b.inv.Getenv("AWS_CONFIG_FILE"), "~/.aws/config")}
	}
	settings := map[[2]string]string{}
	for _, path := range paths {
		text, err := readOptional(b.userPath(path))
		if err != nil {
			return "", err
		}
		readAWSConfig(text, settings)
	}
	ofProfile := func(name string) string {
		return cmp.Or(settings[[2]string{"profile " + b.awsProfile(), name}], settings[[2]string{b.awsProfile(), name}])
	}
	return cmp.Or(settings[[2]string{"services " + ofProfile("services"), "s3.endpoint_url"}], ofProfile("endpoint_url")), nil
}

// readAWSConfig adds to settings, by section and name. An indented line below "s3 =" is "s3.NAME".
func readAWSConfig(text string, settings map[[2]string]string) {
	var section, parent string
	for line := range strings.Lines(text) {
		indented := line[0] == ' ' || line[0] == '\t'
		line, _, _ = strings.Cut(line, " #")
		line, _, _ = strings.Cut(line, " ;")
		name, value, isSetting := strings.Cut(line, "=")
		name, value = strings.ToLower(strings.TrimSpace(name)), strings.Trim(value, " \t\r\n\"")
		switch title, isTitle := strings.CutPrefix(strings.TrimSpace(line), "["); {
		case isTitle:
			title, _, _ = strings.Cut(title, "]")
			section, parent = strings.Join(strings.Fields(title), " "), ""
		case !isSetting || strings.HasPrefix(name, "#") || strings.HasPrefix(name, ";"):
		case value == "":
			parent = name + "."
		case indented:
			settings[[2]string{section, parent + name}] = value
		default:
			settings[[2]string{section, name}], parent = value, ""
		}
	}
}
