package plan

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"kaiso.dev/kaiso/internal/resource"
	"kaiso.dev/kaiso/operator/api/v1alpha1"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func sameAsKaisoApply[T any](t *testing.T, convert func(*T) (*kaisov1.Resource, error), kind, labels, spec string) {
	t.Helper()
	text := "{apiVersion: kaiso.dev/v1alpha1, kind: " + kind + ", metadata: {name: x, labels: {" + labels + "}}, spec: {" + spec + "}}"
	want, err := resource.Read("file", strings.NewReader(text))
	object := new(T)
	if err != nil || yaml.UnmarshalStrict([]byte(text), object) != nil {
		t.Fatal(text, err)
	}
	if got, err := convert(object); err != nil || !proto.Equal(got, want[0]) {
		t.Errorf("got %v, %v\nwant %v", got, err, want[0])
	}
}

func TestAResourceMeansWhatItsDocumentDoes(t *testing.T) {
	for _, spec := range []string{
		"", "partitioning: hash, initialShards: 4, groups: {prefixBytes: 2}",
		`replicas: 3, engine: lsm, groups: {delimiter: "<", fields: 2}, defaultTTL: 720h, initialSplits: ["007", "é&"],
		split: {size: 1.5GiB, callsPerSecond: 5}, quota: {callsPerSecond: 9, bytesPerSecond: 1MB, size: 10000000000000}`,
	} {
		sameAsKaisoApply(t, Keyspace, "Keyspace", "team: a", spec)
	}
	for _, spec := range []string{
		"keyspaceSelector: {}, placement: {}, keyspacePriority: 3, tiers: [{name: a, maxSharePercent: 0}, {name: b, minSharePercent: 4}]",
		"keyspaceSelector: {matchExpressions: [{key: a, operator: In, values: [b]}]}, placement: {leaderZone: z, nodeSelector: {matchLabels: {a: b}}}",
		`nodeSelector: {}, priority: -1, log: {tier: a}, migrationRate: 2Mi, overflowSize: 0, levels: [{level: 0, tier: a, compression: lz4}],
		tiers: [{name: a, cacheSize: 0, migrateBelowFreePercent: 9, forceBelowFreePercent: 3}]`,
	} {
		sameAsKaisoApply(t, TierPolicy, "TierPolicy", managedLabel+": 'true'", spec)
	}
}

func TestStoredLetsADocumentLeaveOutWhatStays(t *testing.T) {
	status := &kaisov1.GetStatusResponse{Keyspaces: []*kaisov1.KeyspaceRecord{
		{Keyspace: &kaisov1.Keyspace{Name: "x", Replicas: 3, InitialShards: 4}},
	}}
	for wanted, stored := range map[*kaisov1.Keyspace]bool{{Name: "x"}: true, {Name: "x", Replicas: 1}: false, {Name: "y"}: false} {
		if Stored(status, resource.OfKeyspace(wanted)) != stored {
			t.Errorf("%v: want %t", wanted, stored)
		}
	}
}

func TestOnlyPoliciesFromResourcesAreOrphans(t *testing.T) {
	managed := map[string]string{managedLabel: "true"}
	status := &kaisov1.GetStatusResponse{Policies: []*kaisov1.TierPolicy{{Name: "by-hand"}, {Name: "gone", Labels: managed}, {Name: "kept", Labels: managed}}}
	if got := Orphans(status, []string{"kept"}); !slices.Equal(got, []string{"gone"}) {
		t.Error(got)
	}
}

func TestAPolicyIsReadyOnlyOnceItIsRolledOutAndMet(t *testing.T) {
	for reason, rollout := range map[string]*kaisov1.RolloutStatus{
		v1alpha1.ReasonRollingOut: {State: kaisov1.RolloutState_ROLLOUT_STATE_PROGRESSING},
		v1alpha1.ReasonHalted:     {State: kaisov1.RolloutState_ROLLOUT_STATE_HALTED},
		v1alpha1.ReasonRolledBack: {State: kaisov1.RolloutState_ROLLOUT_STATE_ROLLED_BACK},
		v1alpha1.ReasonUnmet:      {State: kaisov1.RolloutState_ROLLOUT_STATE_COMPLETE, Unmet: []string{"no room"}},
		v1alpha1.ReasonRolledOut:  {State: kaisov1.RolloutState_ROLLOUT_STATE_COMPLETE},
	} {
		got := DescribePolicy(&kaisov1.GetStatusResponse{Rollouts: []*kaisov1.RolloutStatus{rollout}}, &v1alpha1.TierPolicy{})
		if got.Reason != reason || got.Holds != (reason == v1alpha1.ReasonRolledOut) {
			t.Errorf("want %s, got %v", reason, got)
		}
	}
}

func TestAResourceNeverDriftsToAnotherCluster(t *testing.T) {
	for _, test := range []struct{ named, had, clusters, want string }{
		{"", "", "a", "a"}, {"", "", "", ""}, {"", "", "a b", ""}, {"", "b", "a b", "b"}, {"", "b", "a", ""}, {"a", "b", "a b", "a"}, {"c", "a", "a", ""},
	} {
		if got, refusal := Bind(test.named, test.had, strings.Fields(test.clusters)); got != test.want || (got == "") == (refusal.Reason == "") {
			t.Errorf("%+v: got %q, %v", test, got, refusal)
		}
	}
}
