package controller

import (
	"context"
	"errors"
	"io"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/plan"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// maxAssignmentBytes is the most that an agent can store.
	maxAssignmentBytes = 16 * size.MiB
	maxWriteBytes      = 256 * size.KiB
)

func (r repairService) RecoverEtcd(stream kaisov1.RepairService_RecoverEtcdServer) error {
	if !r.controller.recovering.TryLock() {
		return status.Error(codes.Unavailable, "another recovery of etcd is under way")
	}
	defer r.controller.recovering.Unlock()
	assignment, err := receiveAssignment(stream)
	if err != nil {
		return err
	}
	response, err := asLeader(stream.Context(), r.controller, func(ctx context.Context, t *term) (*kaisov1.RecoverEtcdResponse, error) {
		written, err := t.recoverEtcd(ctx, assignment)
		return &kaisov1.RecoverEtcdResponse{Written: written}, err
	})
	r.controller.Log.Warn("asked to recover etcd", "who", access.CallerOf(stream.Context()).String(), "from", access.From(stream.Context()),
		"written", response.GetWritten(), "error", err)
	if err != nil {
		return err
	}
	return stream.SendAndClose(response)
}

func receiveAssignment(stream kaisov1.RepairService_RecoverEtcdServer) (*kaisov1.Assignment, error) {
	var encoded []byte
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if encoded = append(encoded, request.Piece...); len(encoded) > int(maxAssignmentBytes) {
			return nil, status.Errorf(codes.InvalidArgument, "the assignment is past the limit of %s", maxAssignmentBytes)
		}
	}
	assignment := &kaisov1.Assignment{}
	if err := proto.Unmarshal(encoded, assignment); err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "the pieces are no assignment: %v", err)
	}
	if assignment.FeatureLevel > features.Supported {
		return nil, status.Errorf(codes.FailedPrecondition, "the cluster is at feature level %d, and this controller supports up to %d: upgrade it",
			assignment.FeatureLevel, features.Supported)
	}
	return assignment, nil
}

// recoverEtcd deletes the cluster's record first and writes it last. Between the two, no controller plans and
// no agent joins, so one that is cut short only has to be repeated.
func (t *term) recoverEtcd(ctx context.Context, assignment *kaisov1.Assignment) (written bool, _ error) {
	t.deciding.Lock()
	defer t.deciding.Unlock()
	// The mirror may lag behind a recovery that has just ended.
	snapshot, err := etcdschema.List(ctx, t.client, etcdschema.Root)
	if err != nil || etcdschema.Cluster.In(snapshot).GetClusterId() == assignment.ClusterId && assignment.ClusterId != "" {
		return false, err
	}
	c := (&reading{}).update(snapshot)
	c.Now, _ = t.tenure.read()
	changes, err := plan.RecoverEtcd(c, assignment)
	if err != nil {
		return false, refusal(err)
	}
	changes.Record.ControllerEndpoint = t.Endpoint

	// With a node's plan and no record of the cluster, checkPlannable keeps another from being created.
	first := changes.NodePlans[0]
	wipe := []clientv3.Op{
		etcdschema.Cluster.Delete(), etcdschema.Keyspaces.Delete(), etcdschema.Shards.Delete(), etcdschema.Principals.Delete(),
		etcdschema.NodePlans.Key(first.Address.NodeId).Put(first),
	}
	last := []clientv3.Op{etcdschema.Cluster.Put(changes.Record), etcdschema.SchemeControl.Put(&kaisov1.SchemeControl{Paused: true})}
	changes.Record = nil
	leads := []clientv3.Cmp{clientv3.Compare(clientv3.CreateRevision(t.candidacy), "=", t.elected)}
	var revision int64
	for _, writes := range slices.Concat([][]clientv3.Op{wipe}, transactions(recoveredWrites(changes, assignment)), [][]clientv3.Op{last}) {
		if revision, err = etcdschema.Commit(ctx, t.client, leads, writes...); err != nil {
			return false, err
		} else if revision == 0 {
			return false, errRefused
		}
	}
	_, err = t.mirror.Await(ctx, func(s etcdschema.Snapshot) bool { return s.Revision >= revision })
	return true, err
}

// recoveredWrites also registers the nodes, so that one which never comes back is shown as down, and replaced.
func recoveredWrites(changes plan.Changes, assignment *kaisov1.Assignment) []clientv3.Op {
	writes := writesOf(changes)
	for _, node := range changes.NodePlans {
		if at := node.Address; !node.Removed {
			writes = append(writes, etcdschema.Reports.Key(at.NodeId).Put(&kaisov1.NodeReport{}),
				etcdschema.Nodes.Key(at.NodeId).Put(&kaisov1.NodeRecord{NodeId: at.NodeId, Name: node.Name, Endpoint: at.Endpoint, Zone: at.Zone}))
		}
	}
	for _, principal := range assignment.Records.Principals {
		writes = append(writes, etcdschema.Principals.Key(principal.Name).Put(principal))
	}
	return writes
}

func transactions(writes []clientv3.Op) (parts [][]clientv3.Op) {
	for len(writes) > 0 {
		n := 0
		for bytes := 0; n < min(len(writes), maxWrites) && bytes < int(maxWriteBytes); n++ {
			bytes += len(writes[n].ValueBytes())
		}
		parts, writes = append(parts, writes[:n]), writes[n:]
	}
	return parts
}
