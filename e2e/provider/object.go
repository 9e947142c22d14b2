package main

import (
	"context"
	"os"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// object exists from the start of Create, but is in the state only once
// Create has returned: the window in which a careless stop loses a resource.
type object struct{}

type objectModel struct {
	Path types.String `tfsdk:"path"`
	Wait types.String `tfsdk:"wait"`
}

func (object) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_object"
}

func (object) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema.Attributes = map[string]schema.Attribute{
		"path": schema.StringAttribute{Optional: true},
		"wait": schema.StringAttribute{Optional: true},
	}
}

func (object) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var model objectModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &model)...); resp.Diagnostics.HasError() {
		return
	}
	if !model.Path.IsNull() {
		if err := os.WriteFile(model.Path.ValueString(), nil, 0o644); err != nil {
			resp.Diagnostics.AddError("Cannot create the object", err.Error())
			return
		}
	}
	waitFor(model.Wait, &resp.Diagnostics)
	resp.State.Raw = req.Plan.Raw
}

func (object) Read(context.Context, resource.ReadRequest, *resource.ReadResponse) {}

func (object) Update(_ context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
}

func (object) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}
