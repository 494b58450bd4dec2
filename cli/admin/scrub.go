package admin

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/cli/connect"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func scrubCommand(flags *connect.Flags) *cobra.Command {
	var shardID uint64
	var limit time.Duration
	command := &cobra.Command{
		Use: "scrub", Short: "Check the replicas of --keyspace now; the controller also does so by itself", Args: takes(0),
		Long: `Verify every checksum of each replica of a keyspace's shards, and compare the replicas. One that is
damaged or differs is rebuilt if a majority is sound. The command fails if what it finds cannot be.`,
		RunE: func(command *cobra.Command, _ []string) error {
			request := &kaisov1.ScrubShardsRequest{Keyspace: flags.Keyspace, ShardId: shardID}
			if err := await(command, limit, func() (string, error) {
				response, err := connect.CallController(command.Context(), flags, 0, kaisov1.NewRepairServiceClient, kaisov1.RepairServiceClient.ScrubShards, request)
				request.Since = response.GetSince()
				return response.GetPending(), err
			}); err != nil {
				return err
			}
			cluster, err := getStatus(command, flags)
			if err != nil {
				return err
			}
			keyspaces := cluster.keyspacesByID()
			return sayScrubs(command, cluster, where(cluster.Shards, func(s shardView) bool {
				return s.ID == shardID || shardID == 0 && s.Keyspace == flags.Keyspace && !keyspaces[s.KeyspaceID].deleted()
			}))
		},
	}
	command.Flags().Uint64Var(&shardID, "shard", 0, "scrub only the shard with this `ID`")
	command.Flags().DurationVar(&limit, "wait-limit", 0, "fail if the scrubs are not done after this long; 0 waits for ever")
	return command
}

func sayScrubs(command *cobra.Command, cluster clusterView, shards []shardView) error {
	names := map[string]string{}
	for _, node := range cluster.Nodes {
		names[node.ID] = node.Name
	}
	var keys uint64
	var found, kept int
	for _, s := range shards {
		if keys += s.Scrub.Keys; int(s.Scrub.Replicas) < len(s.Replicas) {
			warn(command, []string{fmt.Sprintf("only %d of the %d replicas of shard %d took part", s.Scrub.Replicas, len(s.Replicas), s.ID)})
		}
		for _, finding := range s.Scrub.Findings {
			outcome := "it is rebuilt from the others"
			if found++; !finding.Condemned {
				kept, outcome = kept+1, "it cannot be rebuilt"
			}
			say(command, "shard/%d on %s: %s: %s", s.ID, cmp.Or(names[finding.Node], finding.Node), finding.Problem, outcome)
		}
	}
	say(command, "shards scrubbed: %d, keys: %d, faulty replicas: %d", len(shards), keys, found)
	if kept > 0 {
		return fmt.Errorf("%d of the faulty replicas cannot be rebuilt: `kaiso status` says what to do", kept)
	}
	return nil
}

type scrubView struct {
	Running    bool          `json:"running"`
	FinishedAt time.Time     `json:"finishedAt,omitzero"`
	Replicas   uint32        `json:"replicas"`
	Keys       uint64        `json:"keys"`
	Findings   []findingView `json:"findings"`
}

type findingView struct {
	Node      string `json:"nodeId"`
	Problem   string `json:"problem"`
	Condemned bool   `json:"condemned"`
	// Replaced says that the replica is no longer a member.
	Replaced bool `json:"replaced"`
}

func viewOfScrub(shard *kaisov1.ShardStatus) scrubView {
	view := scrubView{Running: shard.Scrubbing, Replicas: shard.Scrub.GetReplicas(), Keys: shard.Scrub.GetKeys()}
	if finished := shard.Scrub.GetFinishedAt(); finished != nil {
		view.FinishedAt = finished.AsTime()
	}
	view.Findings = each(shard.Scrub.GetFindings(), func(f *kaisov1.ScrubFinding) findingView {
		members := where(shard.Members, func(m *kaisov1.MemberStatus) bool { return m.ReplicaId == f.ReplicaId })
		return findingView{f.NodeId, f.Problem, f.Condemned, len(members) == 0}
	})
	return view
}

// notes leaves the findings of present members to those members' problems.
func (s scrubView) notes(nameOf func(string) string) (notes []string) {
	if s.Running {
		notes = append(notes, "being scrubbed")
	}
	for _, finding := range where(s.Findings, func(f findingView) bool { return f.Replaced }) {
		notes = append(notes, fmt.Sprintf("the scrub of %s dropped a replica on %s (%s)", s.FinishedAt.Format(time.RFC3339), nameOf(finding.Node), finding.Problem))
	}
	return notes
}
