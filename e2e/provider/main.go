// Command provider is the Terraform provider that the test registry serves.
// It takes its name from its file name, so one build can be many providers.
// Provider NAME has:
//
//	resource "NAME_object" "x" {
//	  path = "..." # optional: a file that create writes, the "real" resource
//	  wait = "..." # optional: a shell command that create then waits for
//	}
//	data "NAME_pause" "x" {
//	  wait = "..." # a shell command that the plan waits for
//	}
package main

import (
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

func main() {
	// A stub package is a script, which passes its own path as the argument.
	file := filepath.Base(os.Args[len(os.Args)-1])
	name, _, _ := strings.Cut(strings.TrimPrefix(file, "terraform-provider-"), "_")
	err := providerserver.Serve(context.Background(),
		func() provider.Provider { return testProvider{name: name} },
		providerserver.ServeOpts{Address: "registry.procsafe.test/test/" + name})
	if err != nil {
		log.Fatal(err)
	}
}

type testProvider struct{ name string }

func (p testProvider) Metadata(_ context.Context, _ provider.MetadataRequest, resp *provider.MetadataResponse) {
	resp.TypeName = p.name
}

func (testProvider) Schema(context.Context, provider.SchemaRequest, *provider.SchemaResponse) {}

func (testProvider) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {
}

func (testProvider) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return object{} }}
}

func (testProvider) DataSources(context.Context) []func() datasource.DataSource {
	return []func() datasource.DataSource{func() datasource.DataSource { return pause{} }}
}

// waitFor ignores cancellation, as a cloud API call in flight does.
func waitFor(script types.String, diags *diag.Diagnostics) {
	if script.IsNull() {
		return
	}
	if err := exec.Command("/bin/sh", "-c", script.ValueString()).Run(); err != nil {
		diags.AddError("The wait command failed", err.Error())
	}
}
