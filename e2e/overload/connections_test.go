package overload

import (
	"context"
	"fmt"
	"testing"

	"google.golang.org/grpc/health/grpc_health_v1"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/apierror"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestANodeWithNoRoomForClientsStillTakesPeersAndHealthChecks(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: 3, AgentConfig: "{memory: {budget: 512MiB}}"})
	c.Apply("Keyspace", "k", "replicas: 3")
	c.AwaitShards("k", 3)
	crowded, restarted, gone := c.Agents[0], c.Agents[1], c.Agents[2]
	early := kaisov1.NewKeyValueServiceClient(crowded.Dial())
	put := func(client kaisov1.KeyValueServiceClient) error {
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		_, err := client.Put(ctx, &kaisov1.PutRequest{Keyspace: "k", Key: []byte("key")})
		return err
	}
	_ = put(early) // It need not lead.
	connections := 1
	for ; connections < 1000; connections++ {
		_, err := kaisov1.NewRouteServiceClient(crowded.Dial()).GetRoutes(t.Context(), &kaisov1.GetRoutesRequest{})
		if apierror.FromStatus(err).GetLimit() == "node_connections" {
			break
		}
		rig.Must(t, err)
	}
	if connections > 512 || connections < 500 {
		t.Fatalf("it took %d connections, and its budget allows 512", connections)
	}
	_, err := grpc_health_v1.NewHealthClient(crowded.Dial()).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	rig.Must(t, err)

	// A majority now needs a new connection to the crowded node.
	gone.Kill()
	restarted.Kill()
	restarted.Start()
	other := kaisov1.NewKeyValueServiceClient(restarted.Dial())
	rig.Eventually(t, "a write to commit", func() error {
		if first, second := put(early), put(other); first != nil && second != nil {
			return fmt.Errorf("%w, and %w", first, second)
		}
		return nil
	})
}
