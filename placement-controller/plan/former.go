package plan

import (
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Scheme returns the node's next scheme, or nil while its latest stands.
func Scheme(c Cluster, node Node) *kaisov1.Scheme {
	advice := NewRules(c).Advise(node, Advice{})
	if advice.Due == NotDue {
		return nil
	}
	wanted := proto.CloneOf(advice.Scheme)
	wanted.Version = max(node.Scheme.GetVersion(), node.versionInForce()) + 1
	return wanted
}

func policyOf(c Cluster, node Node) *kaisov1.TierPolicy {
	return c.Policies[NewRules(c).NodePolicy(node)]
}

func selects(policy *kaisov1.TierPolicy, node Node) bool { return Selects(policy, node) }

func checkPolicy(policy *kaisov1.TierPolicy, node Node) error {
	return checkTiers(resource.TierUses(policy), node)
}
