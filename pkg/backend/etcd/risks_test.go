package etcd

import "testing"

func TestVersionsThatAcknowledgeBeforeFsync(t *testing.T) {
	for version, want := range map[string]bool{
		"3.4.16": true, "3.4.20": true, "3.4.21": false, "3.5.0-rc.1": true, "3.5.4": true, "3.5.5": false,
		"3.6.0": false, "4.0.0": false, "": false,
	} {
		if acknowledgesBeforeFsync(version) != want {
			t.Errorf("%q: want %v", version, want)
		}
	}
}
