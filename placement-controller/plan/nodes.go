package plan

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// maxChangedNodes keeps a round within one transaction.
const maxChangedNodes = 50

// NotFoundError is the refusal of a request that names what does not exist.
type NotFoundError string

func (e NotFoundError) Error() string { return string(e) }

// NoSuchNode is the NotFoundError of a node.
func NoSuchNode(id string) error { return NotFoundError(fmt.Sprintf("no node has the ID %.64q", id)) }

// Nodes publishes the nodes' addresses, and notes when each goes down, falls sick or recovers.
func Nodes(c Cluster) Changes {
	changes := Changes{Conditions: map[string]*kaisov1.NodeCondition{}}
	for _, node := range c.SortedNodes() {
		if len(changes.NodePlans) == maxChangedNodes || len(changes.Conditions) == maxChangedNodes {
			break
		}
		if plan := c.planOf(node); !proto.Equal(plan, c.NodePlans[node.NodeId]) {
			changes.NodePlans = append(changes.NodePlans, plan)
		}
		if !node.conditionKnown() {
			changes.Conditions[node.NodeId] = &kaisov1.NodeCondition{Live: node.Live, Sick: node.Sick(), Since: timestamppb.New(c.Now)}
		}
	}
	return changes
}

// planOf returns a copy of a node's plan, with its latest name and address.
func (c Cluster) planOf(node Node) *kaisov1.NodePlan {
	plan := &kaisov1.NodePlan{}
	proto.Merge(plan, c.NodePlans[node.NodeId])
	plan.Name, plan.Address = node.Name, &kaisov1.NodeAddress{NodeId: node.NodeId, Endpoint: node.Endpoint, Zone: node.Zone}
	return plan
}

// Drain starts or stops the draining of a node.
func Drain(c Cluster, nodeID string, draining bool) (changes Changes, err error) {
	node, known := c.Nodes[nodeID]
	if !known {
		return changes, NoSuchNode(nodeID)
	}
	if plan := c.planOf(node); plan.Draining != draining {
		plan.Draining = draining
		changes.NodePlans = append(changes.NodePlans, plan)
	}
	return changes, nil
}

// Remove retires a node for good, unless that could lose data.
func Remove(c Cluster, nodeID string) (Changes, error) {
	node, known := c.Nodes[nodeID]
	if !known {
		if c.NodePlans[nodeID].GetRemoved() {
			return Changes{}, nil
		}
		return Changes{}, NoSuchNode(nodeID)
	}
	held := slices.DeleteFunc(newSurvey(c).shards, func(s *shard) bool { return s.on(nodeID) == nil })
	if node.Live && len(held) > 0 {
		return Changes{}, fmt.Errorf("node %s still holds %s: run `kaiso node drain` first", node.Name, plural(len(held), "replica"))
	}
	for _, s := range held {
		if why := s.whyNeeded(nodeID); why != "" {
			return Changes{}, fmt.Errorf("removing node %s could lose data: shard %d of keyspace %s (ID %d) %s",
				node.Name, s.ShardId, s.keyspace.Keyspace.Name, s.KeyspaceId, why)
		}
	}
	return Changes{NodePlans: []*kaisov1.NodePlan{{Address: &kaisov1.NodeAddress{NodeId: nodeID}, Name: node.Name, Removed: true}}}, nil
}

// whyNeeded says why the shard may not survive the loss of a node that is down, or nothing if it does.
func (s *shard) whyNeeded(nodeID string) string {
	voters, working := count(s.members, member.votes), count(s.members, member.works)
	// The leader may have promoted it, even if the order has been withdrawn since.
	unsure := count(s.members, func(m member) bool { return m.Learner && !m.site.Live })
	switch {
	case working < majority(voters) && s.on(nodeID).votes():
		return fmt.Sprintf("has no working majority without it (%d of %s): "+
			"bring its nodes back, or give them up with `kaiso recover shards`", working, plural(voters, "replica"))
	case !s.led():
		return "may need it, since no leader has reported: try again once `kaiso status` shows one"
	case working < majority(voters+unsure):
		return "has a learner that is down and may have become a voter: try again once `kaiso status` shows it withdrawn"
	}
	return ""
}

// RaiseFeatureLevel asks the nodes that are down too: they could not come back otherwise.
// supported is the controller's own level.
func RaiseFeatureLevel(c Cluster, level, supported uint32) (changes Changes, err error) {
	var behind []string
	for _, node := range c.SortedNodes() {
		if node.Report.GetFeatureLevel() < level {
			behind = append(behind, node.Name)
		}
	}
	switch current := c.Record.GetFeatureLevel(); {
	case level < current:
		return changes, fmt.Errorf("the feature level is %d, and cannot be lowered", current)
	case level == current:
		return changes, nil
	case level > supported:
		return changes, fmt.Errorf("the controller supports feature levels up to %d: upgrade it first", supported)
	case len(behind) > 0:
		return changes, fmt.Errorf("feature level %d is not supported by %s (%.200s): upgrade or remove them first",
			level, plural(len(behind), "node"), strings.Join(behind, ", "))
	}
	changes.record(c).FeatureLevel = level
	return changes, nil
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
