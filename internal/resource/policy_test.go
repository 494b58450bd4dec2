package resource

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func readPolicy(spec string) (*kaisov1.TierPolicy, error) {
	resources, err := Read("f", strings.NewReader("{apiVersion: kaiso.dev/v1alpha1, kind: TierPolicy, metadata: {name: a}, spec: {"+spec+"}}"))
	if err != nil {
		return nil, err
	}
	return resources[0].GetTierPolicy(), nil
}

func TestReadsAPolicyForKeyspaces(t *testing.T) {
	got, err := readPolicy(`keyspaceSelector: {}, keyspacePriority: 4, tiers: [{name: fast, minSharePercent: 10, maxSharePercent: 40}, {name: mid, maxSharePercent: 0}],
		placement: {leaderZone: east, nodeSelector: {matchExpressions: [{key: disk, operator: In, values: [nvme, pmem]}]}}`)
	want := &kaisov1.TierPolicy{}
	if err := prototext.Unmarshal([]byte(`name: "a" keyspace_selector {} keyspace_priority: 4
		tiers {name: "fast" min_share_percent: 10 max_share_percent: 40} tiers {name: "mid" max_share_percent: 0}
		placement {leader_zone: "east" node_selector {match_expressions {key: "disk" operator: "In" values: ["nvme", "pmem"]}}}`), want); err != nil {
		t.Fatal(err)
	}
	if err != nil || !proto.Equal(got, want) {
		t.Errorf("got %v and %v\nwant %v", got, err, want)
	}
}

func TestPolicyRefusals(t *testing.T) {
	const all = "keyspaceSelector: {}, "
	expression := func(text string) string { return "nodeSelector: {matchExpressions: [{" + text + "}]}" }
	for spec, want := range map[string]string{
		"keyspacePriority: 2":                                                           "add spec.keyspaceSelector",
		"placement: {leaderZone: east}":                                                 "spec.placement: is a keyspace's setting",
		"tiers: [{name: a, maxSharePercent: 0}]":                                        "spec.tiers[0].maxSharePercent: is a keyspace's setting",
		all + "log: {tier: a}":                                                          "spec.log: is a whole node's setting",
		all + "tiers: [{name: a, cacheSize: 0}]":                                        "cacheSize: is a whole node's setting",
		all + "keyspacePriority: 0":                                                     "give 1 to 100",
		all + "keyspacePriority: 101":                                                   "give 1 to 100",
		all + "tiers: [{name: a, minSharePercent: 101}]":                                "<= 100",
		all + "tiers: [{name: a, minSharePercent: 20, maxSharePercent: 10}]":            "minSharePercent <= maxSharePercent",
		all + "placement: {nodeSelector: {matchLabels: {a: 'b c'}}}":                    "spec.placement.nodeSelector.matchLabels",
		all + "placement: {leaderZone: " + strings.Repeat("z", 257) + "}":               "at most 256 bytes",
		expression("operator: Exists"):                                                  "give the name of a label",
		expression("key: a, operator: Is, values: [b]"):                                 "use In, NotIn, Exists or DoesNotExist",
		expression("key: a, operator: In"):                                              "In and NotIn need values",
		expression("key: a, operator: In, values: ['b c']"):                             "is not a label",
		expression("key: a, operator: In, values: [" + strings.Repeat("b,", 257) + "]"): "at most 256 values",
	} {
		if _, err := readPolicy(spec); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: got %v; want %s", spec, err, want)
		}
	}
}

func TestSelectors(t *testing.T) {
	node := Labelled{Name: "n", Labels: map[string]string{"disk": "nvme"}}
	for selector, want := range map[string]bool{
		"": true,
		"matchLabels: {disk: nvme, kaiso.dev/name: n}":                        true,
		"matchLabels: {rack: ''}":                                             false,
		"matchExpressions: [{key: disk, operator: In, values: [pmem, nvme]}]": true,
		"matchExpressions: [{key: disk, operator: NotIn, values: [nvme]}]":    false,
		"matchExpressions: [{key: rack, operator: NotIn, values: ['']}]":      true,
		"matchExpressions: [{key: kaiso.dev/zone, operator: Exists}]":         false,
		"matchExpressions: [{key: rack, operator: DoesNotExist}]":             true,
	} {
		policy, err := readPolicy("nodeSelector: {" + selector + "}")
		if err != nil || Selects(policy.NodeSelector, node) != want {
			t.Errorf("%s: got the error %v, or not %v", selector, err, want)
		}
	}
}
