package main

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// pause holds a plan still, with the state locked and the provider running.
type pause struct{}

func (pause) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_pause"
}

func (pause) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{"wait": schema.StringAttribute{Required: true}}
}

func (pause) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var script types.String
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("wait"), &script)...)
	waitFor(script, &resp.Diagnostics)
	resp.State.Raw = req.Config.Raw
}
