package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
)

// capMemory makes the daemon die if it needs more than 400 MiB of its own.
func capMemory(b *testing.B, d *rig.Daemon) {
	const limit = 400 << 20
	rig.Must(0, unix.Prlimit(d.Cmd.Process.Pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: limit, Max: limit}, nil))(b)
}

// peakMemory returns the most that a process has had in memory, files' pages too, in MiB.
func peakMemory(b *testing.B, d *rig.Daemon) float64 {
	status := rig.Must(os.ReadFile(fmt.Sprintf("/proc/%d/status", d.Cmd.Process.Pid)))(b)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	return rig.Must(strconv.ParseFloat(strings.Fields(rest)[0], 64))(b) / 1024
}

// keepStalling begins an upload and stalls in it, again whenever the daemon ends the call.
func keepStalling(ctx context.Context, d *rig.Daemon, name string, start []byte) {
	for ctx.Err() == nil {
		conn, err := net.Dial("tcp", strings.TrimPrefix(d.Addr, "http://"))
		if err == nil {
			stop := context.AfterFunc(ctx, func() { conn.Close() })
			stall(conn, name, start)
			stop()
			conn.Close()
		}
		time.Sleep(time.Second + rand.N(2*time.Second))
	}
}

// stall sends the start of a state once the daemon asks for it. Sending it to every refusal as well would starve
// this process's own heartbeats.
func stall(conn net.Conn, name string, start []byte) {
	fmt.Fprintf(conn, "POST /tf/%s HTTP/1.1\r\nHost: localhost\r\n", name)
	fmt.Fprintf(conn, "Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", 2*len(start))
	answers := bufio.NewReader(conn)
	answer, err := http.ReadResponse(answers, nil)
	if err != nil || answer.Body.Close() != nil || answer.StatusCode != http.StatusContinue {
		return
	}
	_, _ = conn.Write(start)  // the daemon may turn it away at any point
	_, _ = answers.ReadByte() // which is the only answer that can come
}

// watchMachine returns how late a timer of this process has been at worst. On a busy machine, clients starve too.
func watchMachine(b *testing.B) (longestStall func() time.Duration) {
	const pace = 50 * time.Millisecond
	var longest atomic.Int64
	ctx := b.Context()
	go func() {
		for ctx.Err() == nil {
			due := time.Now().Add(pace)
			time.Sleep(pace)
			longest.Store(max(longest.Load(), int64(time.Since(due))))
		}
	}()
	return func() time.Duration { return time.Duration(longest.Load()) }
}

// BenchmarkStrain holds 1,000 leases of 10 s through 600 stalled uploads and a restart, and fails if it loses one.
func BenchmarkStrain(b *testing.B) {
	const leases, uploads, ttl = 1000, 600, 10 * time.Second
	start := make([]byte, 400<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(start)
	for b.Loop() {
		d := rig.StartDaemon(b, rig.DaemonOptions{Args: []string{"--log-level", "error"}})
		capMemory(b, d)
		held := make([]*client.Lease, leases)
		forEach(b, leases, func(i int) (err error) {
			held[i], err = d.Client.Acquire(b.Context(), fmt.Sprint("live/", i), client.Request{TTL: ttl})
			return err
		})
		longestStall := watchMachine(b)
		wantHeld := func(when string) {
			lost := slices.DeleteFunc(slices.Clone(held), func(l *client.Lease) bool { return l.Held().Err() == nil })
			if len(lost) > 0 {
				b.Fatalf("%d leases were lost %s, the first because %v; the machine stalled for up to %v",
					len(lost), when, context.Cause(lost[0].Held()), longestStall())
			}
		}
		stalling, enough := context.WithCancel(b.Context())
		var stallers sync.WaitGroup
		for i := range uploads {
			stallers.Go(func() { keepStalling(stalling, d, fmt.Sprint("stalled/", i), start) })
		}
		time.Sleep(ttl)
		began := time.Now()
		rig.Must(held[0].WriteState(b.Context(), io.NewSectionReader(strings.NewReader("state"), 0, 5)))(b)
		b.ReportMetric(milliseconds(time.Since(began)), "write-ms")
		time.Sleep(ttl)
		peak := peakMemory(b, d)
		wantHeld("before the restart")

		d.Signal(syscall.SIGTERM)
		d.Expect(0)
		wantHeld("during the shutdown")
		began = time.Now()
		d.Launch()
		capMemory(b, d)
		d.AwaitReady()
		b.ReportMetric(milliseconds(time.Since(began)), "start-ms")
		time.Sleep(2 * ttl)
		b.ReportMetric(max(peak, peakMemory(b, d)), "peak-MiB")
		enough()
		stallers.Wait()

		wantHeld("after the restart")
		b.ReportMetric(milliseconds(longestStall()), "machine-stall-ms")
		forEach(b, leases, func(i int) error { return held[i].Release(b.Context()) }) // fails for one that had ended
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkUploadsAtOnce has 200 runs write 4 MiB each, all at once, to a daemon with the same cap.
func BenchmarkUploadsAtOnce(b *testing.B) {
	content := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	state := strings.NewReader(string(content))
	for b.Loop() {
		d := rig.StartDaemon(b, rig.DaemonOptions{Args: []string{"--log-level", "error"}})
		capMemory(b, d)
		together(b, 200, func(ctx context.Context, i int) error {
			l, err := d.Client.Acquire(ctx, fmt.Sprint("run/", i), client.Request{})
			if err != nil {
				return err
			}
			defer l.Detach()
			_, err = l.WriteState(ctx, io.NewSectionReader(state, 0, state.Size()))
			return err
		})
		b.ReportMetric(peakMemory(b, d), "peak-MiB")
		d.KillTree()
	}
}

// BenchmarkCyclesBesideHeldLeases has an empty daemon and one with 100,000 held leases take turns, so that a change
// in the machine's speed does not pass for a cost of the leases.
func BenchmarkCyclesBesideHeldLeases(b *testing.B) {
	quiet := rig.DaemonOptions{Args: []string{"--log-level", "warn"}}
	empty, full := rig.StartDaemon(b, quiet), rig.StartDaemon(b, quiet)
	forEach(b, 100_000, func(i int) error {
		_, err := abandon(b.Context(), full, fmt.Sprint("kept/", i), time.Hour)
		return err
	})
	takeTurns(b, "cycles/s", cycles(b, "lockd", 1, lockdLocker(full)), cycles(b, "empty", 1, lockdLocker(empty))).
		reportRatio(b, slices.Max, "empty")
}
