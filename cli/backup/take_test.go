package backup

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/cli/archive"
	"kaiso.dev/kaiso/cli/connect"
	"kaiso.dev/kaiso/cli/objects"
	"kaiso.dev/kaiso/internal/chunk"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// fickle is an agent whose first read breaks off after a page. By then the shard has split at "m", and the name has laterID.
type fickle struct {
	kaisov1.UnimplementedBackupServiceServer
	kaisov1.UnimplementedRouteServiceServer
	endpoint string
	laterID  uint64
	brokeOff atomic.Bool
}

func (f *fickle) GetDocument(context.Context, *kaisov1.GetDocumentRequest) (*kaisov1.GetDocumentResponse, error) {
	return &kaisov1.GetDocumentResponse{KeyspaceId: 1, Document: &kaisov1.Keyspace{Name: "orders"}}, nil
}

func (f *fickle) GetRoutes(context.Context, *kaisov1.GetRoutesRequest) (*kaisov1.GetRoutesResponse, error) {
	keyspace := &kaisov1.KeyspaceRoutes{Id: 1, Shards: []*kaisov1.ShardRoute{{ReplicaNodeIds: []string{"a"}}}}
	if f.brokeOff.Load() {
		keyspace.Id = f.laterID
	}
	return &kaisov1.GetRoutesResponse{Keyspace: keyspace, Nodes: []*kaisov1.NodeAddress{{NodeId: "a", Endpoint: f.endpoint}}}, nil
}

func (f *fickle) ReadShard(request *kaisov1.ReadShardRequest, stream grpc.ServerStreamingServer[kaisov1.ReadShardResponse]) error {
	send := func(key string, end []byte) error {
		records := chunk.Append(nil, chunk.Record{RoutingKey: []byte(key), Version: 1, Expiry: chunk.Never})
		return stream.Send(&kaisov1.ReadShardResponse{Records: records, End: end, LastVersion: 1})
	}
	switch {
	case !f.brokeOff.Swap(true):
		_ = send("deleted since", nil)
		return status.Error(codes.Unavailable, "the replica has stopped")
	case len(request.Start) == 0:
		return send("left", []byte("m"))
	}
	return send("right", nil)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// backUpFrom returns the backups that the store has afterwards.
func backUpFrom(t *testing.T, agent *fickle) ([]archive.Backup, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	agent.endpoint = listener.Addr().String()
	server := grpc.NewServer()
	kaisov1.RegisterBackupServiceServer(server, agent)
	kaisov1.RegisterRouteServiceServer(server, agent)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	j := job{Command: &cobra.Command{}, flags: &connect.Flags{Endpoint: agent.endpoint, Keyspace: "orders", Timeout: time.Minute}}
	j.store, err = objects.Open(t.TempDir(), time.Minute)
	must(t, err)
	_, failure := j.backUp(t.Context(), throttle{parallel: 1}, false)
	backups, err := archive.Archive{Store: j.store, Keyspace: "orders"}.Backups(t.Context())
	must(t, err)
	return backups, failure
}

func TestAReadThatBreaksOffBeginsAgain(t *testing.T) {
	t.Parallel()
	backups, err := backUpFrom(t, &fickle{laterID: 1})
	must(t, err)
	var keys []string
	list := func(backup archive.Backup, manifest *kaisov1.BackupManifest) error {
		return backup.Read(t.Context(), manifest, func(key []byte, _ chunk.Record) error {
			keys = append(keys, string(key))
			return nil
		})
	}
	pruned := archive.Backup{Archive: backups[0].Archive, ID: "20000101-000000-pruned"}
	if must(t, eachManifest(t.Context(), []archive.Backup{pruned, backups[0]}, list)); !slices.Equal(keys, []string{"left", "right"}) {
		t.Errorf("the backup holds %q", keys)
	}
	if err := eachManifest(t.Context(), []archive.Backup{pruned}, list); !errors.Is(err, archive.ErrPruned) {
		t.Errorf("with nothing left to check: %v", err)
	}
}

func TestABackupNeverMixesSwappedKeyspaces(t *testing.T) {
	t.Parallel()
	if backups, err := backUpFrom(t, &fickle{laterID: 2}); len(backups) > 0 || err == nil || !strings.Contains(err.Error(), "was replaced meanwhile") {
		t.Errorf("got %v and %v", backups, err)
	}
}
