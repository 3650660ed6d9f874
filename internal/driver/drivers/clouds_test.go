package drivers

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/driver"
)

func TestCloudSettings(t *testing.T) {
	const (
		secret = "hunter2"
		gcs    = `"bucket": "b", "access_token": null, "future": null, `
		kube   = `"secret_suffix": "app", "host": "https://cluster.test", "exec": [], `
		azure  = `"storage_account_name": "account", "container_name": "states", "key": "a/b", `
	)
	for _, c := range []struct {
		backend, settings, variable, workspace, file string
		openTofu                                     bool
		// want is the lease's name, and named what the error names.
		want, named string
	}{
		{backend: "gcs", settings: gcs + `"prefix": null`, want: "gcs/b/default.tfstate"},
		{backend: "gcs", settings: gcs + `"prefix": "//a//b/"`, workspace: "blue", want: "gcs/b/a/b/blue.tfstate"},
		{backend: "gcs", settings: gcs + `"novelty": "hunter2"`, named: "novelty"},
		{backend: "gcs", settings: gcs + `"prefix": ["hunter2"]`, named: "prefix"},
		{backend: "gcs", settings: gcs + `"credentials": "{hunter2"`, named: "credentials"},
		{backend: "gcs", settings: gcs + `"encryption_key": "hunter2"`, named: "encryption_key"},
		{backend: "gcs", settings: gcs + `"universe_domain": "other.test"`, openTofu: true, named: "universe_domain"},
		{backend: "gcs", settings: `"bucket": "b"`, variable: "GOOGLE_APPLICATION_CREDENTIALS={hunter2}",
			named: "GOOGLE_APPLICATION_CREDENTIALS"},
		{backend: "gcs", settings: `"bucket": ""`, named: "bucket"},

		{backend: "kubernetes", settings: kube + `"namespace": null`, want: "kubernetes/default/tfstate-default-app"},
		{backend: "kubernetes", settings: kube + `"namespace": "own"`, variable: "KUBE_NAMESPACE=other",
			workspace: "blue",
			want:      "kubernetes/own/tfstate-blue-app"},
		{backend: "kubernetes", settings: kube + `"namespace": ""`, variable: "KUBE_NAMESPACE=other",
			want: "kubernetes/other/tfstate-default-app"},
		{backend: "kubernetes", settings: `"secret_suffix": "app"`, variable: "KUBECONFIG=file", named: "config_path"},
		{backend: "kubernetes", settings: `"secret_suffix": "app", "exec": {"command": "hunter2"}`, named: "exec"},
		{backend: "kubernetes", settings: kube + `"in_cluster_config": true`, named: "in_cluster_config"},
		{backend: "kubernetes", settings: kube + `"insecure": null`, variable: "KUBE_INSECURE=maybe",
			named: "KUBE_INSECURE"},
		{backend: "kubernetes", settings: kube + `"config_path": "file"`, file: "users: hunter2",
			named: "not a kubeconfig"},
		{backend: "kubernetes", settings: kube + `"config_path": "file", "config_context": "gone"`,
			named: `context "gone"`},
		{backend: "kubernetes", settings: kube + `"config_path": "file", "config_context_auth_info": "u"`,
			file: "users: [{name: u, user: {as-user-extra: {a: [hunter2]}}}]", named: "as-user-extra"},
		{backend: "kubernetes", settings: kube + `"config_path": "file", "config_context_cluster": "c"`,
			file:  "clusters: [{name: c, cluster: {server: 'https://a.test', insecure-skip-tls-verify: true}}]",
			named: "insecure-skip-tls-verify"},

		{backend: "azurerm", settings: azure + `"sas_token": "s", "snapshot": true`,
			want: "azurerm/account/states/a/b"},
		{backend: "azurerm", settings: azure + `"use_azuread_auth": true`, workspace: "blue",
			want: "azurerm/account/states/a/benv:blue"},
		{backend: "azurerm", settings: azure + `"access_key": "hunter2"`, named: "access_key"},
		{backend: "azurerm", settings: azure + `"access_key": null`, named: "resource_group_name"},
		{backend: "azurerm", settings: azure + `"access_key": ""`, variable: "ARM_ACCESS_KEY=a2V5",
			want: "azurerm/account/states/a/b"},
		{backend: "azurerm", settings: azure + `"access_key": ""`, variable: "ARM_ACCESS_KEY=a2V5", openTofu: true,
			named: "resource_group_name"},
		{backend: "azurerm", settings: azure + `"sas_token": "s", "environment": "mars"`, named: "environment"},
		{backend: "azurerm", settings: azure + `"sas_token": "s", "endpoint": "https://stack.test"`, named: "endpoint"},
		{backend: "azurerm", settings: azure + `"sas_token": "s", "customer_provided_key": "hunter2"`, openTofu: true,
			named: "customer_provided_key"},
		{backend: "azurerm", file: "other", named: "client_secret",
			settings: azure + `"use_azuread_auth": true, "client_secret": "hunter2",
				"client_secret_file_path": "file"`},
		{backend: "azurerm", settings: azure + `"use_azuread_auth": true, "use_msi": true`, openTofu: true,
			variable: "IDENTITY_ENDPOINT=somewhere", named: "IDENTITY_ENDPOINT"},
		{backend: "azurerm", named: "storage_account_name",
			settings: `"storage_account_name": "a.test/", "container_name": "c", "key": "k", "sas_token": "s"`},
	} {
		t.Run(c.backend+"/"+c.want+c.named, func(t *testing.T) {
			for _, entry := range os.Environ() {
				name, _, _ := strings.Cut(entry, "=")
				family, _, _ := strings.Cut(name, "_")
				if slices.Contains([]string{"KUBE", "KUBERNETES", "GOOGLE", "ARM"}, family) {
					t.Setenv(name, "")
				}
			}
			name, value, hasVariable := strings.Cut(c.variable, "=")
			if hasVariable {
				t.Setenv(name, value)
			}
			r := driver.Request{
				Config: []byte("{" + c.settings + "}"), Workspace: "default", Dir: t.TempDir(), OpenTofu: c.openTofu,
			}
			if c.workspace != "" {
				r.Workspace = c.workspace
			}
			err := os.WriteFile(filepath.Join(r.Dir, "file"), []byte(c.file), 0o600)
			if err != nil {
				t.Fatal(err)
			}
			target, err := lookUp(c.backend).open(r)
			said := ""
			if err != nil {
				said = err.Error()
			}
			if target.Name != c.want || !strings.Contains(said, c.named) || strings.Contains(said, secret) {
				t.Errorf("got %q and %v; want %q, or an error that names %q and no secret",
					target.Name, err, c.want, c.named)
			}
		})
	}
}
