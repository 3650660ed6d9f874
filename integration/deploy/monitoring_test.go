package deploy

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

type rule struct{ Alert, Expr string }

func alerts(t *testing.T) []rule {
	text := read(t, deployPath("monitoring/alerts.yaml"))
	return decode[struct{ Groups []struct{ Rules []rule } }](t, text).Groups[0].Rules
}

func fetch(t *testing.T, method, address, body string) string {
	t.Helper()
	request := rig.Must(http.NewRequestWithContext(t.Context(), method, address, strings.NewReader(body)))(t)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return string(rig.Must(io.ReadAll(response.Body))(t))
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	tests := deployPath("monitoring/alerts_test.yaml")
	start(t, "promtool", "test", "rules", tests).Expect(0, "SUCCESS")
	for _, r := range alerts(t) {
		if !strings.Contains(read(t, tests), "- alertname: "+r.Alert+"\n") {
			t.Errorf("no test has %s fire", r.Alert)
		}
		if !strings.Contains(read(t, deployPath("../docs/operate/monitoring.md")), "### "+r.Alert+"\n") {
			t.Errorf("%s has no runbook entry", r.Alert)
		}
	}
}

func TestMetricsAreWellFormedAndDocumented(t *testing.T) {
	t.Parallel()
	metrics := fetch(t, http.MethodGet, rig.StartDaemon(t, rig.DaemonOptions{}).Addr+"/metrics", "")
	check := command(t, "promtool", "check", "metrics")
	check.Stdin = strings.NewReader(metrics)
	rig.Start(t, check).Expect(0)
	reference := read(t, deployPath("../docs/reference/metrics.md"))
	runbook := read(t, deployPath("../docs/operate/monitoring.md"))
	for _, match := range regexp.MustCompile(`# TYPE (lockd_\w+) (\w+)`).FindAllStringSubmatch(metrics, -1) {
		if !strings.Contains(reference, fmt.Sprintf("| `%s` | %s |", match[1], match[2])) {
			t.Errorf("docs/reference/metrics.md does not list the %s %s", match[2], match[1])
		}
	}
	for _, name := range regexp.MustCompile(`lockd_\w+`).FindAllString(reference+runbook, -1) {
		if !strings.Contains(metrics, name) {
			t.Errorf("the manual names %s, which does not exist", name)
		}
	}
}

// prometheus is a real one that scrapes one daemon.
type prometheus struct {
	t    *testing.T
	addr string
}

func startPrometheus(t *testing.T, d *rig.Daemon) prometheus {
	listen := cluster.FreeAddress()
	config := rig.WriteFile(t, t.TempDir(), "prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 1s}
rule_files: [%q]
scrape_configs: [{job_name: lockd, static_configs: [{targets: [%q]}]}]
`, deployPath("monitoring/alerts.yaml"), strings.TrimPrefix(d.Addr, "http://")))
	start(t, "prometheus", "--web.listen-address="+listen, "--config.file="+config).
		AwaitOutput("ready to receive web requests")
	return prometheus{t, "http://" + listen}
}

func (p prometheus) has(query string) bool {
	p.t.Helper()
	answer := decode[struct {
		Error string
		Data  struct{ Result []struct{} }
	}](p.t, fetch(p.t, http.MethodGet, p.addr+"/api/v1/query?query="+url.QueryEscape(query), ""))
	if answer.Error != "" {
		p.t.Fatalf("%s: %s", query, answer.Error)
	}
	return len(answer.Data.Result) > 0
}

func (p prometheus) await(query string) {
	p.t.Helper()
	rig.Eventually(p.t, query, func() bool { return p.has(query) })
}

func TestPrometheusWatchesADaemon(t *testing.T) {
	t.Parallel()
	etcd := cluster.Start(t, cluster.Etcd, cluster.Options{})
	d := rig.StartDaemon(t, rig.DaemonOptions{Store: etcd.Spec("lockd")})
	p := startPrometheus(t, d)
	p.await("lockd_state_quota_bytes > 0")

	grafana := strings.NewReplacer("$job", "lockd", "$namespace", ".*",
		"$__range", "6h", "$__interval", "2m", "$__rate_interval", "2m")
	text := grafana.Replace(read(t, deployPath("monitoring/dashboard.json")))
	dashboard := decode[struct{ Panels []struct{ Targets []rule } }](t, text)
	queries := alerts(t)
	for _, panel := range dashboard.Panels {
		queries = append(queries, panel.Targets...)
		for _, target := range panel.Targets {
			p.await(target.Expr)
		}
	}
	// One misspelt value among several in a label's pattern would leave a query with results.
	selector := regexp.MustCompile(`(?:lockd|process)_\w+(?:\{.*?\})?`)
	choices := regexp.MustCompile(`=~"(\w+\|[\w|]+)"`)
	for _, query := range queries {
		for _, series := range selector.FindAllString(query.Expr, -1) {
			p.await(series)
			match := choices.FindStringSubmatch(series)
			if match != nil {
				for value := range strings.SplitSeq(match[1], "|") {
					p.await(strings.Replace(series, match[1], value, 1))
				}
			}
		}
	}

	condition := map[string]string{}
	for _, r := range alerts(t) {
		condition[r.Alert] = r.Expr
		if p.has(r.Expr) {
			t.Errorf("%s holds for a healthy daemon", r.Alert)
		}
	}
	for _, name := range []string{"a", "b", "c"} {
		fetch(t, http.MethodPost, d.Addr+"/v1/locks/"+name, `{"ttl": "2s"}`)
	}
	held := decode[struct{ Secret string }](t, fetch(t, http.MethodPost, d.Addr+"/v1/locks/held", `{"ttl": "1h"}`))
	fetch(t, http.MethodPost, d.Addr+"/tf/held", `{"version": 4}`)
	p.await(condition["LockdWriteRefused"])
	p.await(condition["LockdLeasesDying"])
	p.await(condition["LockdUncleanEndings"])
	etcd.Nodes[0].Pause()
	rig.Eventually(t, "renewals to fail", func() bool {
		renewal := rig.Must(http.NewRequestWithContext(t.Context(), http.MethodPut, d.Addr+"/v1/locks/held", nil))(t)
		renewal.Header.Set("Lease-Secret", held.Secret)
		response, err := (&http.Client{Timeout: 200 * time.Millisecond}).Do(renewal)
		if err == nil {
			response.Body.Close()
		}
		return p.has(condition["LockdRenewalsFailing"])
	})
	p.await(condition["LockdStoreDown"])
	d.KillTree()
	p.await(condition["LockdDown"])
}
