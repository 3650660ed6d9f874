package deploy

import (
	"encoding/json"
	"net/http"
	"testing"
)

func TestReapExamples(t *testing.T) {
	t.Parallel()
	start(t, "actionlint", deployPath("reap/workflow.yml")).Expect(0)

	manifest := read(t, deployPath("reap/cronjob.yaml"))
	template := decode[struct {
		Spec struct {
			JobTemplate struct {
				Spec struct{ Template json.RawMessage }
			}
		}
	}](t, manifest).Spec.JobTemplate.Spec.Template
	expectCleanLint(t, manifest)
	server := startAPIServer(t)
	server.submit(t, http.StatusCreated, "restricted", manifest)
	server.submit(t, http.StatusCreated, "restricted", asPod(t, template))
}
