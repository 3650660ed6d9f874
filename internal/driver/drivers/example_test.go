package drivers

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/driver/example"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
)

func TestOneRowServesRunDoctorAndLocks(t *testing.T) {
	table := backends
	t.Cleanup(func() { backends = table })
	row := backend{kind: "example", open: example.Open, places: []marker.Place{example.Place}}
	backends = append(slices.Clone(table), row)

	dir := t.TempDir()
	t.Setenv("TF_DATA_DIR", dir)
	t.Setenv("TF_WORKSPACE", "blue")
	initialised := `{"backend": {"type": "example", "config": {"key": "network"}}}`
	err := os.WriteFile(filepath.Join(dir, "terraform.tfstate"), []byte(initialised), 0o600)
	if err != nil {
		t.Fatal(err)
	}

	// lockd run
	found, err := Inspect([]string{"terraform", "apply"}).FindLock(time.Minute)
	if err != nil || found.Name != "example/network/blue" || !slices.Contains(found.Argv, "-lock=false") {
		t.Fatalf("got the name %q and the command %q, %v", found.Name, found.Argv, err)
	}
	if !IsStateName(found.Name) {
		t.Errorf("%s does not count as a state's name", found.Name)
	}
	session, err := found.Lock.Take(t.Context(), leaser.Holder{ID: "run", Who: "ci@runner", TTL: time.Minute})
	if err != nil {
		t.Fatal(err)
	}

	// lockd doctor
	health, checkErr := found.Check(t.Context())
	if !strings.Contains(health.Lock, "ci@runner") {
		t.Errorf("the check found the lock %q", health.Lock)
	}

	// lockd locks
	places := Places()
	findings, surveyErr := marker.Survey{Place: places[len(places)-1], Where: "network"}.Run(t.Context())
	if len(findings) != 1 || findings[0].Name != found.Name || findings[0].Verdict != marker.Alive {
		t.Errorf("the listing found %+v", findings)
	}

	// lockd ack
	where := example.Place.Holding(found.Name)
	if where != "network/blue" {
		t.Errorf("the name leads to the place %q", where)
	}

	err = errors.Join(checkErr, surveyErr, session.Release(t.Context(), leaser.Ending{}))
	if err != nil {
		t.Error(err)
	}
}
