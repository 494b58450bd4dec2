package plan

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	onlyOne = "keyspaceSelector: {matchLabels: {kaiso.dev/name: one}}, "
	onlyTwo = "keyspaceSelector: {matchLabels: {kaiso.dev/name: two}}, "
)

func requireLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.EqualFunc(got, want, strings.Contains) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestAPolicySetsOnlyWhatItNames(t *testing.T) {
	n := newTuned("", "")
	n.expect(t, "at first", 1, "ffffffs", FirstScheme)
	proposed := proto.CloneOf(n.node.Report.Storage.ProposedScheme)
	requireLines(t, n.mustAdmit(t,
		`node: log: {tier: slow}, migrationRate: 1MiB, overflowSize: 2MiB, levels: [{level: 5, tier: slow}, {level: 6, compression: zstd}],
		 tiers: [{name: fast, cacheSize: 0}, {name: slow, migrateBelowFreePercent: 20, forceBelowFreePercent: 10}]`,
		"two: "+onlyTwo+"levels: [{level: 5, tier: fast}], tiers: [{name: fast, minSharePercent: 25, maxSharePercent: 50}]"))
	n.expect(t, "with the policies", 5, "fffffss", PolicyChanged)
	const upper = `levels: [{tier: "fast"}, {tier: "fast"}, {tier: "fast"}, {tier: "fast"}, {tier: "fast"}, `
	want := &kaisov1.Scheme{}
	if err := prototext.Unmarshal([]byte(`log_tier: "slow" migration_bytes_per_second: 1048576 overflow_bytes: 2097152 `+upper+`{tier: "slow"}, {tier: "slow" compression: "zstd"}]
		tiers: [{name: "fast" writer_limit: 3}, {name: "slow" migrate_below_free: 0.2 force_below_free: 0.1}]
		keyspaces {keyspace_id: 2 shares {tier: "fast" min_bytes: 67108864 max_bytes: 134217728} `+upper+`{tier: "fast"}, {tier: "slow" compression: "zstd"}]}`), want); err != nil {
		t.Fatal(err)
	}
	if !SamePlacement(n.node.Scheme, want) || !proto.Equal(n.node.Report.Storage.ProposedScheme, proposed) {
		t.Errorf("got %v\nwant %v, and the proposal as it was", n.node.Scheme, want)
	}
	clear(n.Policies)
	n.expect(t, "once they are deleted", 5, "ffffffs", PolicyChanged)
}

func TestTheSearchKeepsToPinsAndChoosesTheRest(t *testing.T) {
	n := newTuned("nvme", "sata")
	n.load(keyspaceLoad(1, 50_000, 0))
	n.mustAdmit(t, "p: levels: [{level: 5, tier: fast}]")
	if n.run(1); n.node.Scheme.Levels[5].Tier != "fast" || n.node.Scheme.Tiers[0].CacheBytes <= 32*megabyte {
		t.Errorf("got %v; want L5 pinned, and a larger cache than the local rule's", n.node.Scheme)
	}
}

func TestOverlapsGoByPriorityAndThenByName(t *testing.T) {
	n := newTuned("", "")
	requireLines(t, n.mustAdmit(t,
		"b: priority: 1", "c: priority: 1", "a: priority: 0",
		"west: priority: 9, nodeSelector: {matchExpressions: [{key: kaiso.dev/zone, operator: NotIn, values: [east]}]}",
		"shop: keyspaceSelector: {matchLabels: {team: shop}}, keyspacePriority: 2", "two: "+onlyTwo+"priority: 1",
		"places: "+onlyOne+"priority: 5, placement: {leaderZone: east}", "hidden: "+onlyOne+"placement: {leaderZone: west}",
		"nothing: keyspaceSelector: {matchExpressions: [{key: team, operator: DoesNotExist}]}"),
		"tierpolicy/c: policy b comes before it", "tierpolicy/a: policy b comes before it", "tierpolicy/west: its selector matches none",
		"tierpolicy/hidden: policy", "tierpolicy/nothing: its keyspace selector matches none")
	rules := NewRules(n.Cluster)
	requireLines(t, rules.bindings(n.node).names(), "b", "shop", "two")
	if rules.NodePolicy(n.node) != "b" || rules.LeaderZone(1) != "east" || rules.LeaderZone(2) != "" {
		t.Errorf("the node follows %q, and the leaders' zones are %q and %q", rules.NodePolicy(n.node), rules.LeaderZone(1), rules.LeaderZone(2))
	}
}

func TestPlacement(t *testing.T) {
	n := newTuned("", "")
	requireLines(t, n.mustAdmit(t,
		"one: "+onlyOne+"placement: {nodeSelector: {matchLabels: {disk: flash}}}",
		"two: "+onlyTwo+"placement: {nodeSelector: {matchExpressions: [{key: disk, operator: Exists}]}, leaderZone: west}"),
		"keyspace one: spec.placement.nodeSelector matches 0 of the nodes, and its replicas need 1", `keyspace two: none of the nodes that it may use is in the zone "west"`)
	if rules := NewRules(n.Cluster); rules.MayHost(1, n.node) || !rules.MayHost(2, n.node) || !rules.MayHost(3, n.node) {
		t.Error("the node may host keyspace one, or may not host another")
	}
}

func TestAPolicyThatCannotBeMetIsRefusedOrReported(t *testing.T) {
	for spec, want := range map[string][2]string{
		"levels: [{level: 6, tier: tape}]":                                 {`node a has no tier "tape", only fast, slow, copies`, "placement stays automatic"},
		"log: {tier: copies}":                                              {"role cache", "placement stays automatic"},
		"keyspaceSelector: {}, tiers: [{name: fast, minSharePercent: 80}]": {`least shares of 160% of the tier "fast"`, "each is cut in proportion"},
	} {
		n := newTuned("", "")
		n.report(func(s *kaisov1.StorageReport) {
			s.Tiers = append(s.Tiers, &kaisov1.TierReport{Name: "copies", Role: "cache"})
		})
		if _, err := n.admit(t, "good: priority: -1", "p: "+spec); err == nil || !strings.Contains(err.Error(), want[0]) || len(n.Policies) > 0 {
			t.Errorf("%s: got %v, and stored %d; want %s", spec, err, len(n.Policies), want[0])
		}
		clear(n.Nodes)
		n.mustAdmit(t, "p: "+spec)
		requireLines(t, NewRules(n.Cluster).Unmet(n.node), want[1])
		n.expect(t, "on a node that joins later", 1, "ffffffs", FirstScheme)
		for _, keyspace := range n.node.Scheme.Keyspaces {
			if got := keyspace.Shares[0].MinBytes; got != 128*megabyte {
				t.Errorf("a least share is %d bytes; want half of the tier", got)
			}
		}
	}
	n := newTuned("", "")
	n.load(keyspaceLoad(1, 0, 0))
	requireLines(t, n.mustAdmit(t, "p: "+onlyOne+"levels: [{level: 6, tier: fast}]"), "hold 1GiB and have 256MiB there, so they spill (node a)")
	n.report(func(s *kaisov1.StorageReport) { s.Tiers[0].Devices[0].State = kaisov1.DeviceState_DEVICE_STATE_FAILED })
	requireLines(t, NewRules(n.Cluster).Unmet(n.node), "no device of tier fast takes files")
}

func TestAFastTierIsDividedByGain(t *testing.T) {
	// shares returns the MiB of the fast tier that each keyspace comes to hold.
	shares := func(one, two *kaisov1.KeyspaceWorkload, policies ...string) (first, second float64) {
		t.Helper()
		n := newTuned("nvme", "sata")
		n.load(one, two)
		if policies != nil {
			n.mustAdmit(t, policies...)
		}
		n.run(1)
		placement := n.advice.model.Place(n.advice.layoutOf(n.node.Scheme))
		t.Log(n.advice.Reasons)
		return placement.Bytes(0, 0) / megabyte, placement.Bytes(1, 0) / megabyte
	}
	busy, calm := keyspaceLoad(1, 30_000, 0), keyspaceLoad(2, 10_000, 0)
	if one, two := shares(busy, calm); one < 200 || two > 55 {
		t.Errorf("by heat alone, the busy keyspace has %.0f MiB and the calm one %.0f", one, two)
	}
	if one, two := shares(busy, calm, "p: "+onlyTwo+"keyspacePriority: 10"); one > 55 || two < 190 {
		t.Errorf("with a priority for the calm keyspace, the busy one has %.0f MiB and it %.0f", one, two)
	}
	if one, two := shares(busy, calm, "p: "+onlyTwo+"tiers: [{name: fast, minSharePercent: 50}]"); two < 127 || two > 140 || one < 90 {
		t.Errorf("with half promised to the calm keyspace, the busy one has %.0f MiB and it %.0f", one, two)
	}
	if one, two := shares(busy, calm, "p: "+onlyOne+"tiers: [{name: fast, maxSharePercent: 25}]"); one > 64.1 || two < 160 {
		t.Errorf("with a quarter allowed to the busy keyspace, it has %.0f MiB and the calm one %.0f", one, two)
	}
	if idle, written := shares(keyspaceLoad(1, 0, 0), keyspaceLoad(2, 0, 10_000)); idle > 10 || written < 128 {
		t.Errorf("an idle keyspace has %.0f MiB, and one whose L5 is busy with compactions %.0f", idle, written)
	}
}
