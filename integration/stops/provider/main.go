// Command provider is a Terraform provider whose one resource takes as long to create as a test wants,
// whether or not Terraform is asked to stop: like a cloud operation, it cannot be called off.
package main

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"os"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/provider"
	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
)

func main() {
	options := providerserver.ServeOpts{Address: "lockd.test/test/slow"}
	err := providerserver.Serve(context.Background(), func() provider.Provider { return slow{} }, options)
	if err != nil {
		log.Fatal(err)
	}
}

type slow struct{}

func (slow) Metadata(_ context.Context, _ provider.MetadataRequest, r *provider.MetadataResponse) {
	r.TypeName = "slow"
}
func (slow) Schema(context.Context, provider.SchemaRequest, *provider.SchemaResponse)          {}
func (slow) Configure(context.Context, provider.ConfigureRequest, *provider.ConfigureResponse) {}
func (slow) DataSources(context.Context) []func() datasource.DataSource                        { return nil }
func (slow) Resources(context.Context) []func() resource.Resource {
	return []func() resource.Resource{func() resource.Resource { return thing{} }}
}

// thing is slow_thing. Its attributes name gates: see pass.
type thing struct{}

type gates struct {
	Plan   *string `tfsdk:"plan_gate"`
	Create *string `tfsdk:"create_gate"`
}

func (thing) Metadata(_ context.Context, _ resource.MetadataRequest, r *resource.MetadataResponse) {
	r.TypeName = "slow_thing"
}

func (thing) Schema(_ context.Context, _ resource.SchemaRequest, r *resource.SchemaResponse) {
	gate := schema.StringAttribute{Optional: true}
	r.Schema.Attributes = map[string]schema.Attribute{"plan_gate": gate, "create_gate": gate}
}

func (thing) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, r *resource.ModifyPlanResponse) {
	var g gates
	r.Diagnostics.Append(req.Plan.Get(ctx, &g)...)
	pass(ctx, g.Plan)
}

func (thing) Create(ctx context.Context, req resource.CreateRequest, r *resource.CreateResponse) {
	var g gates
	r.Diagnostics.Append(req.Plan.Get(context.WithoutCancel(ctx), &g)...)
	pass(ctx, g.Create)
	r.State.Raw = req.Plan.Raw
}

func (thing) Read(context.Context, resource.ReadRequest, *resource.ReadResponse)       {}
func (thing) Update(context.Context, resource.UpdateRequest, *resource.UpdateResponse) {}
func (thing) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

// pass creates the file GATE.reached, and waits for the file GATE.open. If Terraform begins to stop meanwhile,
// it creates GATE.stopping.
func pass(ctx context.Context, gate *string) {
	if gate == nil {
		return
	}
	defer context.AfterFunc(ctx, func() { touch(*gate + ".stopping") })()
	touch(*gate + ".reached")
	for range time.Tick(20 * time.Millisecond) {
		_, err := os.Stat(*gate + ".open")
		if !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}

func touch(path string) {
	err := os.WriteFile(path, nil, 0o600)
	if err != nil {
		log.Fatal(err)
	}
}
