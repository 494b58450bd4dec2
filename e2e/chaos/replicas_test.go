package chaos

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// requireEqualReplicas reads all of each shard from each of its replicas, once every one is whole again.
func requireEqualReplicas(t *testing.T, c *rig.Cluster) {
	t.Helper()
	agents := map[string]kaisov1.KeyValueServiceClient{}
	for _, agent := range c.Agents {
		agents[agent.ID] = kaisov1.NewKeyValueServiceClient(agent.Dial())
	}
	rig.Eventually(t, "every replica to answer", func() error {
		shards, keys := c.Shards(keyspace), 0
		for resume := new(kaisov1.Resume); resume != nil; {
			shard := shards[slices.IndexFunc(shards, func(s *kaisov1.ShardStatus) bool {
				return routing.Span{Start: s.GetStart(), End: s.GetEnd()}.Contains(resume.GetRoutingKey())
			})]
			page, err := comparePage(t, agents, shard, resume.GetToken())
			if err != nil {
				return fmt.Errorf("%w; the shard is %v", err, shard)
			}
			resume, keys = page.GetResume(), keys+len(page.GetEntries())
		}
		if keys == 0 {
			t.Fatal("the replicas hold no keys to compare")
		}
		t.Logf("the replicas of %d shards hold the same %d keys", len(shards), keys)
		return nil
	})
}

// comparePage fails the test if the replicas differ. Its error means that it could not tell.
func comparePage(t *testing.T, agents map[string]kaisov1.KeyValueServiceClient, shard *kaisov1.ShardStatus, token []byte) (page *kaisov1.ScanResponse, err error) {
	t.Helper()
	voters := shard.GetReplicaNodeIds()
	if len(voters) != replicas || len(shard.GetMembers()) != replicas {
		return nil, fmt.Errorf("it has not %d replicas", replicas)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	var contents []string
	// An open write or a split may still land, which a second look at the first replica shows.
	for _, nodeID := range append(slices.Clone(voters), voters[0]) {
		page, err = agents[nodeID].Scan(ctx, &kaisov1.ScanRequest{
			Keyspace: keyspace, ResumeToken: token, PageBytes: limits.PageBytes,
			MaxStaleness: durationpb.New(time.Nanosecond), // The replica catches up, then reads its own data.
		})
		if err != nil {
			return nil, fmt.Errorf("scan on node %s: %w", nodeID, err)
		}
		contents = append(contents, summarize(page))
	}
	if contents[0] != contents[replicas] {
		return nil, fmt.Errorf("node %s changed meanwhile", voters[0])
	}
	for i, nodeID := range voters {
		if contents[i] != contents[0] {
			t.Fatalf("the replicas of shard %d differ.\nNode %s holds:\n%s\nNode %s holds:\n%s", shard.GetShardId(), voters[0], contents[0], nodeID, contents[i])
		}
	}
	return page, nil
}

func summarize(page *kaisov1.ScanResponse) string {
	var text strings.Builder
	for _, entry := range page.GetEntries() {
		fmt.Fprintf(&text, "%s v%d crc %08x expiry %v\n", entry.GetKey(), entry.GetVersion(), crc32.ChecksumIEEE(entry.GetValue()), entry.GetExpiresAt())
	}
	fmt.Fprintf(&text, "up to %q", page.GetResume().GetRoutingKey())
	return text.String()
}
