package plan

import "time"

const (
	// A restore raises etcd's revision by a billion. Writes alone never take it restoreLeap
	// past the cluster's record, which is written anew every revisionsPerNote.
	restoreLeap      = 100_000_000
	revisionsPerNote = restoreLeap / 10
	// holdAfterRestore gives an operator time to raise the counts of replicas that a restore has put back.
	holdAfterRestore = time.Hour
)

// restoreUnnoted tells whether etcd has gone back to a snapshot since the cluster's record was written.
func (c Cluster) restoreUnnoted() bool {
	for _, node := range c.Nodes {
		if node.Report.GetAssignmentVersion() > c.Record.GetAssignmentVersion() {
			return true
		}
	}
	return c.Record.GetRevision() > 0 && c.Revision-c.Record.Revision >= restoreLeap
}

// restoredAt is when the latest restore was noticed, or the zero time.
func (c Cluster) restoredAt() time.Time {
	switch restore := c.Record.GetRestore(); {
	case c.restoreUnnoted():
		return c.Now
	case restore != nil:
		return restore.NoticedAt.AsTime()
	}
	return time.Time{}
}

// holdLeft is how much longer a restore keeps shards from shrinking.
func (v *survey) holdLeft() time.Duration { return v.restored.Add(holdAfterRestore).Sub(v.Now) }

// held tells whether a shard keeps its surplus of replicas for now. A move still comes to its end.
func (v *survey) held(s *shard) bool {
	extra := count(s.members, member.votes) - s.wanted()
	return extra > 0 && v.holdLeft() > 0 && (extra > 1 || !v.replacing(s) && s.Record.Order.GetRemoveNodeId() == "")
}
