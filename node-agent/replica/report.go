package replica

import (
	"errors"

	"kaiso.dev/kaiso/node-agent/shard"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Report describes the replica. It is nil once the replica has applied its own removal: that
// news must come from those who stay.
func (r *Replica) Report() *kaisov1.ShardReport {
	d, s, measured := r.durable.Load(), r.status.Load(), r.survey.Load()
	if shard.MemberOn(d, r.node.ID).GetReplicaId() != r.id {
		return nil
	}
	report := &kaisov1.ShardReport{
		Shard: d, ReplicaId: r.id, Term: s.term, Leading: s.serving && s.halted == nil, AppliedIndex: r.applied.Load(), Bytes: measured.bytes,
	}
	if problem := r.Problem(); problem != nil {
		report.Problem, report.Lost = problem.Error(), errors.Is(problem, store.ErrCorrupt)
	}
	r.reportForRepair(report, s.leader)
	if report.Leading {
		report.CallsPerSecond, report.LaggingReplicaIds = measured.callsPerSecond, s.lagging
		if measured.epoch == d.Epoch {
			report.SplitKey, report.OversizedGroup = measured.cut, measured.oversizedGroup
		}
	}
	return report
}
