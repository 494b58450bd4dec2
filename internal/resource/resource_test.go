package resource

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestReadsEveryField(t *testing.T) {
	file, err := os.Open("testdata/resources.yaml")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	resources, err := Read("f", file)
	if err != nil {
		t.Fatal(err)
	}
	want := &kaisov1.ApplyRequest{}
	if err := prototext.Unmarshal([]byte(`
		resources { keyspace {
			name: "orders" replicas: 3 engine: "lsm" partitioning: PARTITIONING_RANGE
			groups { delimiter: "/" fields: 2 } default_ttl { seconds: 2592000 }
			initial_splits: ["007", "eu/"] split { bytes: 268435456 calls_per_second: 20000 }
		}}
		resources { tier_policy {
			name: "archive" node_selector { match_labels { key: "disk" value: "mixed" } } priority: 10 log_tier: "fast"
			levels { level: 0 tier: "fast" } levels { level: 6 tier: "slow" compression: "zstd" }
			tiers { name: "fast" cache_bytes: 268435456 migrate_below_free_percent: 10 force_below_free_percent: 3 }
			migration_bytes_per_second: 67108864
		}}`), want); err != nil {
		t.Fatal(err)
	}
	if got := (&kaisov1.ApplyRequest{Resources: resources}); !proto.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
}

func TestRefusals(t *testing.T) {
	document := func(kind, name, spec string) string {
		return fmt.Sprintf("apiVersion: kaiso.dev/v1alpha1\nkind: %s\nmetadata: {name: %q}\nspec: {%s}\n---\n", kind, name, spec)
	}
	keyspace := func(spec string) string { return document("Keyspace", "a", spec) }
	policy := func(spec string) string { return document("TierPolicy", "a", spec) }
	for _, test := range []struct{ text, want string }{
		{"# nothing", "f holds no Keyspace"},
		{"apiVersion: kaiso.dev/v2", `f:1: apiVersion: found "kaiso.dev/v2"`},
		{document("Pod", "a", ""), "f:2: kind:"},
		{document("Keyspace", "a/b", ""), "f:3: metadata.name:"},
		{document("TierPolicy", "", ""), "f:3: metadata.name:"},
		{keyspace("") + policy("") + keyspace(""), "f:13: metadata.name: keyspace/a is given twice"},
		{strings.Repeat(keyspace(""), 101), "more than the 100"},
		{keyspace("replica: 1"), `did you mean "replicas"?`},
		{keyspace("replicas: 0"), "use 1, 3 or 5"},
		{keyspace("replicas: 2"), "f:4: spec.replicas: found 2: use 1, 3 or 5"},
		{keyspace("initialShards: 4"), "list them in initialSplits"},
		{keyspace("initialSplits: [b, a]"), `spec.initialSplits[1]: "a" is not after "b"`},
		{keyspace("initialSplits: ['']"), "a key has 1 to"},
		{keyspace("initialSplits: [a/b], groups: {delimiter: /, fields: 1}"), `would cut a group: split at "a/"`},
		{keyspace("initialSplits: [abc], groups: {prefixBytes: 2}"), `would cut a group: split at "ab"`},
		{keyspace("initialSplits: [" + strings.Repeat("a,", 1024) + "]"), "at most 1023 keys"},
		{keyspace("partitioning: hash, initialShards: 1025"), "give 1 to 1024"},
		{keyspace("split: {size: 512}"), "at least 64KiB"},
		{keyspace("split: {callsPerSecond: 0}"), "at least 1"},
		{keyspace("engine: btree"), "use lsm or vlog"},
		{keyspace("partitioning: hash, initialSplits: [a]"), "give a count in initialShards"},
		{keyspace("partitioning: list"), "use range"},
		{keyspace("defaultTTL: -1s"), "1ms to 100 years"},
		{keyspace("defaultTTL: 30d"), "such as 90s, 15m or 720h"},
		{keyspace("groups: {fields: 2}"), "either delimiter and fields"},
		{keyspace("groups: {delimiter: /, fields: 2, prefixBytes: 1}"), "either delimiter and fields"},
		{keyspace("groups: {prefixBytes: 9000}"), "no key is that long"},
		{policy("nodeSelector: {matchLabels: {a: 'b c'}}"), "is not a label"},
		{policy("levels: [{tier: a}]"), "spec.levels[0].level: is missing"},
		{policy("levels: [{level: 7, tier: a}]"), "give 0 to 6"},
		{policy("levels: [{level: 1}]"), "a tier, a compression or both"},
		{policy("levels: [{level: 1, tier: a}, {level: 1, tier: b}]"), "spec.levels[1].level: level 1 is given twice"},
		{policy("levels: [{level: 1, compression: gzip}]"), "none, lz4 or zstd"},
		{policy("tiers: [{name: a}, {name: a}]"), "given twice"},
		{policy("tiers: [{name: a, migrateBelowFreePercent: 1}]"), "both marks or neither"},
		{policy("tiers: [{name: a, migrateBelowFreePercent: 1, forceBelowFreePercent: 2}]"), "both marks or neither"},
		{policy("tiers: [{name: a, migrateBelowFreePercent: 0.1}]"), "a whole number"},
		{policy("migrationRate: 0"), "at least 1MiB"},
		{policy("overflowSize: 0, keyspaceSelector: {}"), "a whole node's setting"},
		{policy("migrationRate: 64"), "at least 1MiB"},
	} {
		if _, err := Read("f", strings.NewReader(test.text)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.120q: got %v; want %s", test.text, err, test.want)
		}
	}
}
