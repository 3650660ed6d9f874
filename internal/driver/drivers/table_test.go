package drivers

import "testing"

func TestWhichNamesAreStates(t *testing.T) {
	for name, place := range map[string]string{
		"s3/acme/prod/network": "s3://acme",
		"gcs/acme/a.tfstate":   "gs://acme",
		"azurerm/a/states/key": "PLACE",
		"kubernetes/default/a": "PLACE",
		"http/gitlab.test/a":   "PLACE",
		"pulumi/file/a/shop":   "PLACE",
		"prod/network":         "",
		"s3":                   "",
		// No driver gives these names, so they are a user's own.
		"cloud/prod":  "",
		"local/dev":   "",
		"remote/site": "",
		"consul/dc1":  "",
		"pg/main":     "",
	} {
		if PlaceOf(name) != place || IsStateName(name) != (place != "") {
			t.Errorf("%s: got the place %q, and a state's name: %v; want %q",
				name, PlaceOf(name), IsStateName(name), place)
		}
	}
}
