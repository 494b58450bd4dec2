package api

import (
	"cmp"
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/node-agent/quota"
	"kaiso.dev/kaiso/node-agent/replica"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// A shard that is being read reclaims no space, so these bound how many are, and how long a client may dawdle.
	maxShardReads  = 16
	shardReadStall = 5 * time.Minute

	shardPageBytes = 256 << 10
	// quotaPatience is how long a page waits for a rate quota before its paid part is sent.
	quotaPatience = time.Second
	// anyVoter is a staleness that no earlier confirmation meets. So the read is linearizable, but a follower may serve it.
	anyVoter = time.Nanosecond
)

var (
	tooManyShardReads = apierror.Overloaded("node_shard_reads", "backups are already reading %d shards on this node: run fewer at once", maxShardReads)
	shardReadStalled  = apierror.Overloaded("shard_read_stall", "the backup took no page for %v: read the shard again", shardReadStall)
)

// backups serves BackupService.
type backups struct {
	kaisov1.UnimplementedBackupServiceServer
	node  *service
	slots chan struct{}
}

func newBackups(node *service) *backups {
	return &backups{node: node, slots: make(chan struct{}, maxShardReads)}
}

func (b *backups) GetDocument(ctx context.Context, request *kaisov1.GetDocumentRequest) (*kaisov1.GetDocumentResponse, error) {
	id, refusal := b.node.findAllowed(access.CallerOf(ctx), access.Read, request.Keyspace, nil)
	if refusal != nil {
		return nil, apierror.ToStatus(refusal)
	}
	var checked *kaisov1.Route
	if id != access.Cluster {
		checked = &kaisov1.Route{KeyspaceId: id}
	}
	keyspace, refusal := b.node.shards.Keyspace(request.Keyspace, checked)
	if refusal != nil {
		return nil, apierror.ToStatus(refusal)
	}
	return &kaisov1.GetDocumentResponse{KeyspaceId: keyspace.Routes.Id, Document: keyspace.Document()}, nil
}

func (b *backups) ReadShard(request *kaisov1.ReadShardRequest, stream grpc.ServerStreamingServer[kaisov1.ReadShardResponse]) error {
	r := shardRead{node: b.node, stream: stream, client: admission.ClientOf(stream.Context()), route: &kaisov1.Route{KeyspaceId: request.KeyspaceId}}
	if refusal := r.find(request.Start); refusal != nil {
		return apierror.ToStatus(refusal)
	}
	select {
	case b.slots <- struct{}{}:
	default:
		return apierror.ToStatus(tooManyShardReads)
	}
	// Only this handler's return can end a send that the client does not take.
	r.stall = time.NewTimer(shardReadStall)
	done := make(chan *kaisov1.Error, 1)
	go func() {
		refusal := r.run(stream.Context(), request.Start)
		<-b.slots
		done <- refusal
	}()
	refusal := shardReadStalled
	select {
	case refusal = <-done:
	case <-r.stall.C:
	}
	if refusal != nil {
		return apierror.ToStatus(refusal)
	}
	return nil
}

// shardRead is one call of ReadShard.
type shardRead struct {
	node   *service
	stream grpc.ServerStream
	client *admission.Client
	route  *kaisov1.Route
	stall  *time.Timer

	replica *replica.Replica
	meter   *quota.Meter
	pinned  *shard.Pinned
	records []byte
}

func (r *shardRead) authorize() *kaisov1.Error {
	_, refusal := r.node.findAllowed(access.CallerOf(r.stream.Context()), access.Read, "", r.route)
	return refusal
}

func (r *shardRead) find(start []byte) *kaisov1.Error {
	keyspace, refusal := r.node.shards.Keyspace("", r.route)
	if refusal = cmp.Or(r.authorize(), refusal); refusal != nil {
		return refusal
	}
	r.meter = keyspace.Meter
	r.replica, refusal = keyspace.Shard(routing.ShardOf(keyspace.Routes, start), nil)
	return refusal
}

func (r *shardRead) run(ctx context.Context, next []byte) (refusal *kaisov1.Error) {
	if refusal = r.replica.AwaitReadable(ctx, anyVoter); refusal != nil {
		return refusal
	}
	var err error
	if r.pinned, err = r.replica.Pin(); err != nil {
		return shard.ReadError(err)
	}
	defer r.pinned.Close()
	if !shard.SpanOf(r.pinned.Descriptor).Contains(next) {
		return apierror.New(kaisov1.ErrorCode_ERROR_CODE_WRONG_SHARD, "shard %d has just split: get the routes again", r.pinned.Descriptor.ShardId)
	}
	for more := true; more && refusal == nil; more = next != nil {
		if next, refusal = r.readPage(ctx, next); refusal == nil {
			refusal = r.sendPage(ctx)
		}
	}
	return refusal
}

// readPage fills records. It takes its turn with bulk reads and, on a busy node, with bulk loads.
func (r *shardRead) readPage(ctx context.Context, start []byte) (next []byte, _ *kaisov1.Error) {
	if refusal := r.authorize(); refusal != nil {
		return nil, refusal
	}
	if r.client.Priority == admission.Low && r.node.shards.Busy(r.pinned.Descriptor) {
		leave, refusal := r.node.pacer.enter(ctx)
		if refusal != nil {
			return nil, refusal
		}
		defer leave()
	}
	gate := r.node.gate(bulkRead, r.client)
	if refusal := gate.enter(ctx); refusal != nil {
		return nil, refusal
	}
	defer gate.leave()
	entries, next, err := r.pinned.Page(start, shardPageBytes)
	if err != nil {
		return nil, shard.ReadError(err)
	}
	r.records = r.records[:0]
	for _, entry := range entries {
		r.records = chunk.Append(r.records, chunk.Record{
			RoutingKey: entry.Key, Value: entry.Value, Version: entry.Version, Expiry: chunk.Never + chunk.Expiry(entry.ExpiresAtMs),
		})
	}
	return next, nil
}

// sendPage sends the records as the keyspace's quota pays for them, and one response if there are none.
func (r *shardRead) sendPage(ctx context.Context) *kaisov1.Error {
	// Until they are sent, the page and the records count too.
	r.client.Messages.Force(2 * len(r.records))
	defer r.client.Messages.Give(2 * len(r.records))
	for left := r.records; ctx.Err() == nil; {
		waiting, cancel := context.WithTimeout(ctx, quotaPatience)
		paid, refusal := afford(waiting, r.meter, left)
		cancel()
		if refusal != nil {
			continue
		}
		if err := r.send(paid); err != nil {
			return shard.ReadError(err)
		}
		if left = left[len(paid):]; len(left) == 0 {
			return nil
		}
	}
	return shard.ReadError(ctx.Err())
}

func (r *shardRead) send(records []byte) error {
	response := &kaisov1.ReadShardResponse{Records: records, End: r.pinned.Descriptor.End, LastVersion: r.pinned.Version}
	lender := admission.Lender{Account: r.client.Messages}
	buffer := lender.Get(max(proto.Size(response), leastPageBytes))            // gRPC never gives a very small buffer back.
	*buffer, _ = proto.MarshalOptions{}.MarshalAppend((*buffer)[:0], response) // It holds no string.
	defer r.stall.Reset(shardReadStall)
	return r.stream.SendMsg(admission.Lend(buffer, lender))
}
