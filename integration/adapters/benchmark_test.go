package adapters

import (
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

// BenchmarkWrappedPlan measures what lockd run adds to a plan on S3, in pairs of a plain and a wrapped one.
func BenchmarkWrappedPlan(b *testing.B) {
	minio := cluster.StartMinIO(b)
	for _, tool := range []string{"terraform", "tofu"} {
		b.Run(tool, func(b *testing.B) {
			s := newSite(b, minio)
			s.onS3(tool, minio.URL, "")
			timed := func(script string) time.Duration {
				began := time.Now()
				s.sh(script).Expect(0)
				return time.Since(began)
			}
			var plain, added []time.Duration
			for b.Loop() {
				alone := timed("exec " + plan)
				plain, added = append(plain, alone), append(added, timed("exec lockd run -- "+plan)-alone)
			}
			rig.ReportDelays(b, "plain-ms", plain)
			rig.ReportDelays(b, "added-ms", added)
		})
	}
}

// BenchmarkRecovery measures from the death of a run with a TTL of 4 s until the next run's tool is at work under
// its lock. That run waits already, and the death comes soon after a renewal, which is the worst time.
func BenchmarkRecovery(b *testing.B) {
	minio := cluster.StartMinIO(b)
	for _, tool := range []string{"terraform", "pulumi"} {
		for _, death := range []string{"machine", "tool"} {
			b.Run(tool+"/"+death, func(b *testing.B) {
				s := newSite(b, minio)
				var name, command string
				if tool == "pulumi" {
					name, command = s.onPulumi("s3").name, up
				} else {
					name, command = s.onS3(tool, minio.URL, ""), apply
				}
				var times []time.Duration
				for b.Loop() {
					s.sh("rm -f a.* b.*").Expect(0)
					victim := s.atGate("a", "exec lockd run --ttl 4s -- "+command)
					next := s.sh("GATE=$SITE/b exec lockd run -- " + command)
					s.AwaitWaiters(name, 1)
					renewed := s.AwaitHolder(name).RenewedAt
					rig.Eventually(b, "a renewal", func() bool { return s.AwaitHolder(name).RenewedAt.Sub(renewed) > time.Second })
					died := time.Now()
					if death == "machine" {
						victim.KillTree()
					} else {
						s.kill(victim.Find(tool))
					}
					s.await(next, "b.reached")
					times = append(times, time.Since(died))
					s.write("b.open", "")
					next.Expect(0)
				}
				rig.ReportDelays(b, "recovery-ms", times)
			})
		}
	}
}
