package workspace

import (
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/tf"
)

const root = "\ufeff" + `
terraform {
  required_providers {
    cloud = {
      source                = "Example.com/Acme/Cloud" # in any case
      version               = "~> 1.0"
      configuration_aliases = [cloud.east, cloud.west]
    }
    null  = ">= 3.0"
    short = { "source" : "registry.terraform.io/acme/short", version = "1.0.0" }
    bad   = { source = "../../escape" }
  }
}
provider "google" {}
resource "random_id" "x" {
  text = "${join("}", ["a", "\"{"])} $${ %{if true}{%{endif}"
  script = <<-EOT
    } module "fake" { source = "no"
  EOT
}
data "other_thing" "x" { provider = cloud.east }
resource "terraform_data" "x" {}
module "near" { source = "./child" }
module "far" {
  source  = "acme/vpc/aws"
  version = "5.0.0"
}
`

func TestScan(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, fstest.MapFS{
		"main.tf":    {Data: []byte(root)},
		".hidden.tf": {Data: []byte(`provider "hidden" {}`)},
		"broken.tf":  {Data: []byte(`provider "broken" {`)},
		"child/main.tf.json": {Data: []byte(`{"//": "a comment", "resource": {"tls_key": {"x": {}}}, "module": {"loop": {"source": "../"}},
			"terraform": [{"required_providers": {"c": {"source": "example.com/acme/cloud", "version": "!= 1.1.0"}}}]}`)},
		"child/more.tofu": {Data: []byte("provider \"time\" {\r\n}\r\n")},
	}))
	require.Equal(t, Config{
		Providers: map[string]string{
			"example.com/acme/cloud": "~> 1.0,!= 1.1.0", "hashicorp/null": ">= 3.0", "acme/short": "1.0.0",
			"hashicorp/google": "", "hashicorp/random": "", "hashicorp/tls": "", "hashicorp/time": "",
		},
		Unread: []string{"acme/vpc/aws 5.0.0", "broken.tf"},
		Dirs:   []string{dir, filepath.Join(dir, "child")},
	}, Scan(t.Context(), dir))
}

func FuzzReadHCL(f *testing.F) {
	f.Add(root)
	f.Fuzz(func(t *testing.T, text string) {
		found, config := module{sources: map[string]string{}}, Config{Providers: map[string]string{}}
		for _, block := range (tf.Body{Text: text}).BlocksOf(blockLabels) {
			found.read(block)
		}
		config.addProviders(found)
		for name := range config.Providers {
			require.NotContains(t, "/"+name+"/", "/../", "names become paths")
		}
	})
}
