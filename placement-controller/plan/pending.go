package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Founded tells whether all of the keyspaces among the resources have their shards.
func Founded(c Cluster, resources []*kaisov1.Resource) bool {
	v := newSurvey(c)
	return !slices.ContainsFunc(resources, func(r *kaisov1.Resource) bool {
		return r.GetKeyspace() != nil && len(v.byKeyspace[c.Keyspace(r.GetKeyspace().Name).GetId()]) == 0
	})
}

// Pending says what keeps the keyspaces among stored resources from being in force on the live nodes.
// version is that of an assignment that has them.
func Pending(c Cluster, resources []*kaisov1.Resource, version uint64) (pending []string) {
	v := newSurvey(c)
	for _, applied := range resources {
		if keyspace := c.Keyspace(applied.GetKeyspace().GetName()); keyspace != nil {
			if reason := v.whyKeyspaceWaits(keyspace, version); reason != "" {
				pending = append(pending, fmt.Sprintf("%s is stored, but not yet in force: %s", resource.Title(applied), reason))
			}
		}
	}
	return pending
}

func (v *survey) whyKeyspaceWaits(keyspace *kaisov1.KeyspaceRecord, version uint64) string {
	shards := v.byKeyspace[keyspace.Id]
	if len(shards) == 0 {
		return cmp.Or(v.whyNotFounded(keyspace), "it has no shards yet")
	}
	if reason := WhyAssignmentWaits(v.Cluster, version); reason != "" {
		return reason
	}
	for _, s := range shards {
		if s.leader == nil {
			return fmt.Sprintf("shard %d: %s", s.ShardId, s.whyNoLeader())
		}
	}
	return ""
}

// WhyAssignmentWaits names a live node whose assignment is older than a version, if there is one.
func WhyAssignmentWaits(c Cluster, version uint64) string {
	for _, node := range c.liveNodes() {
		if node.Report.GetAssignmentVersion() < version {
			return node.lags()
		}
	}
	return ""
}

func (n Node) lags() string {
	return fmt.Sprintf("node %s: %s", n.Name, cmp.Or(strings.Join(n.Report.GetProblems(), "; "), "no answer so far"))
}
