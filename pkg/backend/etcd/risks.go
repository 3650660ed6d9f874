package etcd

import (
	"context"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// Risks says, for an operator, what this cluster's version or setup takes away from the store's promises.
func (s *store) Risks(ctx context.Context) (risks []string) {
	version, single := s.singleMember(ctx)
	if single && acknowledgesBeforeFsync(version) {
		risks = append(risks, fmt.Sprintf("etcd %s has a single member, which can lose a write that it has "+
			"acknowledged when it is killed, be it a lock or a state; upgrade to 3.4.21, 3.5.5 or later, "+
			"or run three members (https://github.com/etcd-io/etcd/issues/14370)", version))
	}
	quotaKnown := s.quota.isKnown(ctx)
	if !quotaKnown && ctx.Err() == nil {
		risks = append(risks, "etcd does not tell its quota, so state can fill it and stop all locking; "+
			"if its /metrics are on another port, give their URL in LOCKD_ETCD_METRICS_URL")
	}
	return risks
}

// singleMember returns the version of a cluster that has one voting member.
func (s *store) singleMember(ctx context.Context) (version string, single bool) {
	list, err := remote.Retry(ctx, s.pool, func(ctx context.Context, m *member) (*pb.MemberListResponse, error) {
		return call(ctx, m, func(ctx context.Context) (*pb.MemberListResponse, error) {
			return pb.NewClusterClient(m.client.ActiveConnection()).MemberList(ctx, &pb.MemberListRequest{})
		})
	})
	if err != nil {
		return "", false
	}
	voters := 0
	for _, m := range list.Members {
		if !m.IsLearner {
			voters++
		}
	}
	status, err := s.status(ctx)
	return status.GetVersion(), err == nil && voters == 1
}

// status asks one member. Its failure must not count against that member, since some versions answer only root.
func (s *store) status(ctx context.Context) (*pb.StatusResponse, error) {
	return remote.Retry(ctx, s.pool, func(ctx context.Context, m *member) (*pb.StatusResponse, error) {
		reply, err := call(ctx, m, func(ctx context.Context) (*pb.StatusResponse, error) {
			return pb.NewMaintenanceClient(m.client.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
		})
		if err != nil {
			return &pb.StatusResponse{}, m.Probe(ctx)
		}
		return reply, nil
	})
}

// acknowledgesBeforeFsync reports whether a single member of that version acknowledges a write before it is on disk.
func acknowledgesBeforeFsync(version string) bool {
	var minor, patch int
	_, err := fmt.Sscanf(version, "3.%d.%d", &minor, &patch)
	return err == nil && (minor < 4 || minor == 4 && patch < 21 || minor == 5 && patch < 5)
}
