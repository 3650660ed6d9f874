package morning_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func TestAnyMethodsLockUnlockAndUpdate(t *testing.T) {
	for _, tool := range []string{"terraform", "tofu"} {
		for _, methods := range []string{"POST DELETE POST", "POST POST POST", "PUT PUT PUT", "LOCK DELETE PATCH"} {
			t.Run(tool+" "+methods, func(t *testing.T) {
				s := start(t, rig.DaemonOptions{})
				m := strings.Fields(methods)
				settings := fmt.Sprintf("lock_method = %q\nunlock_method = %q\nupdate_method = %q", m[0], m[1], m[2])
				st := s.stack(tool, "net", settings)
				st.plain("apply", "-auto-approve").Expect(0, "1 added")
				st.plain("plan").Expect(0, "No changes")
				history := s.History("net")
				if len(history) < 2 || history[0].End != lease.EndReleased || history[1].End != lease.EndReleased {
					t.Fatalf("the history is %+v", history)
				}

				s.orphan(m[0])
				st.plain("plan").Expect(1, "ci@runner")
				id := s.AwaitHolder("net").ID
				st.plain("force-unlock", "-force", id).Expect(0)
				ended := s.AwaitFree("net")
				if ended.End != lease.EndRevoked {
					t.Errorf("force-unlock ended the lock as %s", ended.End)
				}
				st.plain("force-unlock", "-force", id).Expect(0)
				versions := rig.Must(s.Client.Versions(t.Context(), "net", 0))(t)
				for _, v := range versions.Versions {
					if v.Deleted || v.Refused != "" || !strings.Contains(s.State("net", v.Number), `"lineage"`) {
						t.Errorf("version %+v is not a state", v)
					}
				}
			})
		}
	}
}

func TestRepeatOfALockIsNoUnlock(t *testing.T) {
	s := start(t, rig.DaemonOptions{})
	s.orphan("POST")
	s.orphan("POST")
	if len(s.Status("net").Holders) != 1 {
		t.Error("the lock is not held")
	}
}

func TestGitLabsLockAddressIsRefusedBeforeAnyWork(t *testing.T) {
	s := start(t, rig.DaemonOptions{})
	answer, _ := s.call(400, "POST /tf/net/lock", `{"ID":"0f1e2d3c","Operation":"OperationTypeApply"}`)
	if !strings.Contains(answer, "/tf/net, with no /lock") {
		t.Errorf("the answer is %s", answer)
	}
}

func TestBareDeleteAfterOtherMethodsIsAnUnlock(t *testing.T) {
	s := start(t, rig.DaemonOptions{})
	s.call(200, "POST /tf/net", `{"version":4}`)
	s.orphan("POST")
	for range 2 {
		s.call(200, "DELETE /tf/net", "")
	}
	s.AwaitFree("net")
	s.call(400, "DELETE /tf/net", `{"version":4}`)
	s.call(200, "GET /tf/net", "")
	s.call(200, "DELETE /tf/net", "", "User-Agent: curl/8")
	s.call(404, "GET /tf/net", "")
}

func TestForceUnlockIsRecordedAsWhatItIs(t *testing.T) {
	for tool, want := range map[string]string{
		"terraform": "by someone: force-unlock, which named no lock", "tofu": "by someone: force-unlock",
	} {
		t.Run(tool, func(t *testing.T) {
			s := start(t, rig.DaemonOptions{})
			st := s.stack(tool, "net", "")
			st.plain("force-unlock", "-force", s.orphan("LOCK")).Expect(0)
			ended := s.AwaitFree("net")
			if ended.End != lease.EndRevoked || ended.Detail != want || s.Status("net").Previous == nil {
				t.Errorf("it ended as %+v", ended)
			}
		})
	}
}
