package access

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
)

// proberName starts the test binary as a prober. In the process that makes the load, a probe would also wait for that.
const proberName = "prober"

func TestMain(m *testing.M) {
	if os.Args[0] == proberName {
		probeForEver()
	}
	m.Run()
}

// probeForEver sends on a schedule, so that a slow answer does not thin out the probes that would have been slow too.
func probeForEver() {
	c, err := client.New(client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	transport := c.Transport().(*http.Transport)
	transport.DisableKeepAlives = true
	for range time.Tick(20 * time.Millisecond) {
		go func() {
			start := time.Now()
			response, err := (&http.Client{Transport: transport, Timeout: 5 * time.Second}).Get(c.Addr() + "/healthz")
			if err != nil {
				fmt.Println(err)
				return
			}
			response.Body.Close()
			if response.StatusCode != http.StatusOK {
				fmt.Println(response.Status)
				return
			}
			fmt.Println(time.Since(start))
		}()
	}
}

// probe returns a function that stops probing, and gives the times of the probes, shortest first.
func (s *site) probe() func() []time.Duration {
	cmd := exec.Command(rig.Must(os.Executable())(s.t))
	cmd.Args, cmd.Env = []string{proberName}, rig.Env(s.t, "LOCKD_ADDR="+s.addr, "LOCKD_CA_CERT="+s.ca)
	prober := rig.Start(s.t, cmd)
	return func() (times []time.Duration) {
		prober.KillTree()
		for line := range strings.Lines(prober.Output()) {
			took, err := time.ParseDuration(strings.TrimSpace(line))
			times = append(times, took)
			if err != nil {
				s.t.Fatalf("a probe failed: %s", line)
			}
		}
		if len(times) == 0 {
			s.t.Fatal("no probe was answered")
		}
		slices.Sort(times)
		return times
	}
}
