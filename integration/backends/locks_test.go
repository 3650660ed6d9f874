package backends

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/s3"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/pkg/lease"
)

// awsPlace is a bucket whose states lock with files, or a table in which they lock.
type awsPlace struct {
	address, bucket, table string
	env                    []string
	minio                  *cluster.MinIO
	dynamoURL              string
}

// newAWSPlace returns a bucket if tables is nil.
func newAWSPlace(t testing.TB, minio *cluster.MinIO, tables *cluster.DynamoDB) awsPlace {
	p := awsPlace{bucket: minio.NewBucket(t), env: minio.Env(), minio: minio, dynamoURL: minio.URL}
	p.address = "s3://" + p.bucket
	if tables != nil {
		p.table, p.dynamoURL = tables.NewTable(t), tables.URL
		p.address, p.env = "dynamodb://"+p.table, append(p.env, "AWS_ENDPOINT_URL_DYNAMODB="+tables.URL)
	}
	return p
}

func (p awsPlace) name(key string) string { return "s3/" + p.bucket + "/" + key }

// settings are those of a state's backend, as HCL and JSON both spell them.
func (p awsPlace) settings(key string) map[string]json.RawMessage {
	quoted := func(s string) json.RawMessage { return fmt.Appendf(nil, "%q", s) }
	yes := json.RawMessage("true")
	settings := map[string]json.RawMessage{
		"bucket": quoted(p.bucket), "key": quoted(key), "region": quoted("us-east-1"), "use_path_style": yes,
		"access_key": quoted(p.minio.AccessKey), "secret_key": quoted(p.minio.SecretKey),
		"endpoints":                   fmt.Appendf(nil, `{"s3": %q, "dynamodb": %q}`, p.minio.URL, p.dynamoURL),
		"skip_credentials_validation": yes, "skip_requesting_account_id": yes, "skip_metadata_api_check": yes,
	}
	if p.table == "" {
		settings["use_lockfile"] = yes
	} else {
		settings["dynamodb_table"] = quoted(p.table)
	}
	return settings
}

// site returns a folder in which init has run for a state.
func (p awsPlace) site(t testing.TB, key string) *site {
	block := "backend \"s3\" {\n"
	for name, value := range p.settings(key) {
		block += fmt.Sprintf("%s = %s\n", name, value)
	}
	s := newSite(t).using("terraform")
	s.initialise(backendState{block: block + "}", env: p.env})
	return s
}

func (p awsPlace) operatorSite(t testing.TB) *site {
	s := newSite(t)
	s.env = append(s.env, p.env...)
	return s
}

func (p awsPlace) cell(t testing.TB, key string) cell.Cell {
	request := driver.Request{Config: rig.Must(json.Marshal(p.settings(key)))(t), Workspace: "default"}
	return rig.Must(s3.Cells(request))(t)[0]
}

// leaveDead writes the marker of an apply whose machine is lost at once.
func (p awsPlace) leaveDead(t testing.TB, key, who string) {
	c := p.cell(t, key)
	now := rig.Must(c.Read(t.Context()))(t).Now.Format(time.RFC3339)
	rig.Must(c.Swap(t.Context(), "", cell.Content{
		Info: rig.Must(json.Marshal(marker.Info{ID: "dead", Who: who, Created: time.Now()}))(t),
		Meta: fmt.Appendf(nil, `{"format":2,"id":"dead","ttl":"1s","operation":"apply","stamp":%q}`, now),
	}))(t)
}

type lockListing struct {
	Locks   []marker.Report
	Unclean []lease.Ended
}

func (p awsPlace) list(s *site) (listing lockListing) {
	s.t.Helper()
	err := json.Unmarshal([]byte(s.sh("lockd locks --json "+p.address).Expect(0)), &listing)
	if err != nil {
		s.t.Fatal(err)
	}
	return listing
}

func (p awsPlace) awaitVerdicts(s *site, want map[string]marker.Verdict) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("the verdicts %v", want), func() bool {
		got := map[string]marker.Verdict{}
		for _, lock := range p.list(s).Locks {
			got[strings.TrimPrefix(lock.Name, p.name(""))] = lock.Verdict
		}
		return maps.Equal(got, want)
	})
}

func TestLocksAndReap(t *testing.T) {
	t.Parallel()
	minio := cluster.StartMinIO(t)
	for kind, tables := range map[string]*cluster.DynamoDB{"bucket": nil, "table": cluster.StartDynalite(t)} {
		for name, test := range map[string]func(*testing.T, awsPlace){
			"only the dead lock goes": testOnlyTheDeadLockGoes,
			"new runs race reap":      testNewRunsRaceReap,
			"on a terminal":           testLocksOnATerminal,
		} {
			t.Run(kind+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(t, newAWSPlace(t, minio, tables))
			})
		}
	}
	t.Run("mistakes", func(t *testing.T) {
		s := newAWSPlace(t, minio, nil).operatorSite(t)
		s.sh("lockd locks").Expect(1, "s3://BUCKET[/PREFIX]")
		s.sh("lockd reap acme-state").Expect(1, `"acme-state" is not a place`, "dynamodb://TABLE")
		s.sh("lockd locks s3://").Expect(1, "the bucket is missing")
		s.sh("lockd locks s3://no-such-bucket --json").Expect(1, "s3://no-such-bucket")
		s.sh("AWS_SECRET_ACCESS_KEY=wrong lockd reap s3://"+minio.Bucket).Expect(1, "refused")
		s.sh("lockd locks --json s3://"+minio.Bucket).Expect(0, `"locks": []`)
	})
}

func testOnlyTheDeadLockGoes(t *testing.T, p awsPlace) {
	operator, live, dead, plain := p.operatorSite(t), p.site(t, "live"), p.site(t, "dead"), p.site(t, "plain")
	liveRun := live.atGate("g", "exec lockd run --who ci@runner-1 --url https://ci.example/1 -- "+apply)
	plainRun := plain.atGate("g", apply)
	dead.atGate("g", fmt.Sprintf("exec lockd run --who ci@runner-2 --ttl %s -- %s", *shortTTL, apply)).KillTree()
	before := map[string]marker.Verdict{"live": marker.Alive, "dead": marker.Dead, "plain": marker.Unknown}
	p.awaitVerdicts(operator, before)
	operator.sh("lockd locks "+p.address).
		Expect(0, "https://ci.example/1", "not renewed for", "lockd did not write it")
	operator.sh("lockd reap --dry-run "+p.address).Expect(0, "would remove the lock of ci@runner-2")
	dead.sh(plan).Expect(1, "Error acquiring the state lock", "ci@runner-2")

	operator.sh("lockd reap "+p.address).Expect(0, "removed 1 dead lock; left 1 alive and 1 unknown")
	p.awaitVerdicts(operator, map[string]marker.Verdict{"live": marker.Alive, "plain": marker.Unknown})
	dead.sh(plan).Expect(0)
	live.OpenGate("g")
	plain.OpenGate("g")
	liveRun.Expect(0)
	plainRun.Expect(0)

	operator.sh("lockd locks "+p.address).Expect(0, "there are no locks", "did not finish", p.name("dead"))
	dead.run("-- "+plan).Expect(0, "did not finish", "ci@runner-2")
	acknowledge := "lockd ack --reason 'nothing was made' " + p.name("dead")
	if p.table != "" {
		acknowledge += " --in " + p.address
	}
	operator.sh(acknowledge).Expect(0)
	note := string(rig.Must(p.cell(t, "dead").ReadNote(t.Context()))(t))
	if len(p.list(operator).Unclean) > 0 || !strings.Contains(note, "nothing was made") {
		t.Errorf("after ack the note is %s", note)
	}
}

// testNewRunsRaceReap starts each run a little later than the last, so that they meet reap at each of its steps.
func testNewRunsRaceReap(t *testing.T, p awsPlace) {
	operator, verdicts := p.operatorSite(t), map[string]marker.Verdict{}
	var cells []cell.Cell
	for i := range 24 {
		key := fmt.Sprint("state-", i)
		p.leaveDead(t, key, "ci@lost")
		cells, verdicts[key] = append(cells, p.cell(t, key)), marker.Dead
	}
	p.awaitVerdicts(operator, verdicts)

	reapers := []*rig.Process{operator.sh("lockd reap " + p.address), operator.sh("lockd reap " + p.address)}
	sessions := make([]leaser.Session, len(cells))
	var runs sync.WaitGroup
	for i, c := range cells {
		runs.Go(func() {
			time.Sleep(time.Duration(i*i) * time.Millisecond)
			sessions[i] = takeWhenFree(t, c)
		})
	}
	runs.Wait()
	for _, reaper := range reapers {
		reaper.Expect(0)
	}
	for i, session := range sessions {
		if session == nil {
			continue
		}
		runs.Go(func() {
			previous, err := session.Grant().Previous, session.Release(t.Context(), leaser.Ending{})
			if err != nil || previous == nil || previous.Who != "ci@lost" {
				t.Errorf("run %d was told of %+v, and ended with %v", i, previous, err)
			}
		})
	}
	runs.Wait()
	p.awaitVerdicts(operator, nil)
}

func takeWhenFree(t *testing.T, c cell.Cell) leaser.Session {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for lock := marker.New(c); ; time.Sleep(20 * time.Millisecond) {
		session, err := lock.Take(ctx, leaser.Holder{ID: "new", Operation: lease.OperationApply, TTL: time.Minute})
		_, busy := errors.AsType[*leaser.Busy](err)
		if err != nil && !busy {
			t.Error(err)
		}
		if !busy {
			return session
		}
	}
}

func testLocksOnATerminal(t *testing.T, p awsPlace) {
	p.leaveDead(t, "state", "\x1b[2Jmallory")
	output := p.operatorSite(t).sh("script -qec 'lockd locks "+p.address+"' /dev/null </dev/null").
		Expect(0, "looked at 1 object", `\x1b[2Jmallory`)
	if strings.Contains(output, "\x1b[2J") {
		t.Errorf("a lock's text commands the terminal: %q", output)
	}
}

// BenchmarkLocks compares `lockd locks` over 10,000 states and 200 locks with only listing the bucket.
// The goal is at most 1.5 times as long.
func BenchmarkLocks(b *testing.B) {
	minio := cluster.StartMinIO(b)
	p := newAWSPlace(b, minio, nil)
	key := func(i int) string { return fmt.Sprintf("team-%02d/stack-%d/terraform.tfstate", i%100, i) }
	var writes errgroup.Group
	writes.SetLimit(8)
	for i := range 10_000 {
		writes.Go(func() error {
			in := &awss3.PutObjectInput{Bucket: &p.bucket, Key: aws.String(key(i)), Body: strings.NewReader("{}")}
			_, err := minio.Client.PutObject(b.Context(), in)
			return err
		})
	}
	rig.Must(0, writes.Wait())(b)
	for i := range 200 {
		p.leaveDead(b, key(i*49), "ci@lost")
	}
	operator := p.operatorSite(b)
	p.list(operator) // builds lockd, and warms the server for both
	var bare, locks time.Duration
	for b.Loop() {
		began := time.Now()
		pages := awss3.NewListObjectsV2Paginator(minio.Client, &awss3.ListObjectsV2Input{Bucket: &p.bucket})
		for pages.HasMorePages() {
			rig.Must(pages.NextPage(b.Context()))(b)
		}
		bare += time.Since(began)
		began = time.Now()
		found := len(p.list(operator).Locks)
		locks += time.Since(began)
		if found != 200 {
			b.Fatalf("got %d locks, want 200", found)
		}
	}
	b.ReportMetric(float64(bare.Milliseconds())/float64(b.N), "ms-listing")
	b.ReportMetric(float64(locks.Milliseconds())/float64(b.N), "ms-locks")
	b.ReportMetric(float64(locks)/float64(bare), "times-listing")
}
