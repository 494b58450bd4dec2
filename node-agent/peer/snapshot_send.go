package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	snapshotFormat = 1
	// maxSnapshots bounds those that a node sends at once, and those that it receives.
	maxSnapshots = 2
	// snapshotStall is how long either side waits for the other's next step.
	snapshotStall = 30 * time.Second
	// leastCheckedBytesPerSecond gives the receiver more time for its last step, in which it reads everything.
	leastCheckedBytesPerSecond    = 4 << 20
	defaultSnapshotBytesPerSecond = 64 << 20
	maxPieceBytes                 = 256 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// newSnapshotPace's burst is the size of a piece, which is small enough that a low rate is no stall.
func newSnapshotPace(bytesPerSecond uint64) *rate.Limiter {
	bytesPerSecond = cmp.Or(bytesPerSecond, defaultSnapshotBytesPerSecond)
	return rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(bytesPerSecond/8+1, maxPieceBytes)))
}

// SendSnapshot offers a node a snapshot of a shard, and returns nil once the node has installed it.
// It waits while two others are being sent. It calls export only after the node has accepted, and closes the Export.
// Its error is store.ErrCorrupt only when this node's own files seem damaged: they cannot be read, or they crossed
// the wire intact and then failed the receiver's checks.
func (n *Network) SendSnapshot(ctx context.Context, nodeID string, shard *kaisov1.ShardDescriptor, export func() (*store.Export, error)) error {
	if !n.begin() {
		return errClosed
	}
	defer n.tasks.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(n.running, func() { cancel(errClosed) })()

	s := &snapshotSender{network: n, cancel: cancel}
	err := s.run(ctx, nodeID, shard, export)
	if err == nil {
		return nil
	}
	cancel(err)
	return fmt.Errorf("send a snapshot of shard %d to node %s: %w", shard.GetShardId(), nodeID, context.Cause(ctx))
}

type snapshotSender struct {
	network *Network
	cancel  context.CancelCauseFunc
	stream  kaisov1.PeerService_SendSnapshotClient
}

func (s *snapshotSender) run(ctx context.Context, nodeID string, shard *kaisov1.ShardDescriptor, export func() (*store.Export, error)) error {
	n := s.network
	select {
	case n.sending <- struct{}{}:
		defer func() { <-n.sending }()
	case <-ctx.Done():
		return ctx.Err()
	}
	endpoint := n.Endpoint(nodeID)
	if endpoint == "" {
		return errNoAddress
	}
	// On the messages' connection, pieces would hold up heartbeats.
	connection, err := n.dial(endpoint)
	if err != nil {
		return err
	}
	defer connection.Close()
	if err := s.offer(n.greet(ctx, nodeID), kaisov1.NewPeerServiceClient(connection), shard); err != nil {
		return err
	}
	bytes, err := s.sendExport(ctx, export)
	if err != nil {
		return err
	}
	return s.within(n.snapshotStall+time.Duration(bytes/leastCheckedBytesPerSecond)*time.Second, func() error {
		if _, err := s.stream.Recv(); status.Code(err) == codes.DataLoss {
			return fmt.Errorf("%w: %w", store.ErrCorrupt, err)
		} else if !errors.Is(err, io.EOF) {
			return cmp.Or(err, errors.New("it accepted twice"))
		}
		return nil
	})
}

func (s *snapshotSender) within(limit time.Duration, step func() error) error {
	defer time.AfterFunc(limit, func() { s.cancel(fmt.Errorf("it has stalled for %v", limit)) }).Stop()
	return step()
}

func (s *snapshotSender) send(request *kaisov1.SendSnapshotRequest) error {
	return s.within(s.network.snapshotStall, func() error {
		err := s.stream.Send(request)
		if errors.Is(err, io.EOF) { // The status has the cause.
			_, err = s.stream.Recv()
		}
		return err
	})
}

func (s *snapshotSender) offer(ctx context.Context, client kaisov1.PeerServiceClient, shard *kaisov1.ShardDescriptor) error {
	return s.within(s.network.snapshotStall, func() (err error) {
		if s.stream, err = client.SendSnapshot(ctx); err != nil {
			return err
		}
		offer := &kaisov1.SnapshotOffer{Format: snapshotFormat, Shard: shard}
		if err := s.send(&kaisov1.SendSnapshotRequest{Step: &kaisov1.SendSnapshotRequest_Offer{Offer: offer}}); err != nil {
			return err
		}
		_, err = s.stream.Recv()
		return err
	})
}

func (s *snapshotSender) sendExport(ctx context.Context, export func() (*store.Export, error)) (bytes uint64, err error) {
	exported, err := export()
	if err != nil {
		return 0, err
	}
	defer exported.Close()
	files := &kaisov1.SnapshotFiles{}
	for _, file := range exported.Files() {
		files.Files = append(files.Files, &kaisov1.SnapshotFile{Name: file.Name, Bytes: file.Bytes, Level: file.Level})
	}
	if err := s.send(&kaisov1.SendSnapshotRequest{Step: &kaisov1.SendSnapshotRequest_Files{Files: files}}); err != nil {
		return 0, err
	}

	pace := s.network.snapshotPace
	buffer := make([]byte, pace.Burst())
	piece := &kaisov1.SnapshotPiece{}
	request := &kaisov1.SendSnapshotRequest{Step: &kaisov1.SendSnapshotRequest_Piece{Piece: piece}}
	for {
		size, err := exported.Read(buffer)
		if errors.Is(err, io.EOF) {
			return bytes, s.stream.CloseSend()
		} else if err != nil {
			return 0, fmt.Errorf("%w: read the export: %w", store.ErrCorrupt, err)
		}
		piece.Data = buffer[:size]
		piece.Checksum = crc32.Update(piece.Checksum, castagnoli, piece.Data)
		if err := pace.WaitN(ctx, size); err != nil {
			return 0, err
		}
		if err := s.send(request); err != nil {
			return 0, err
		}
		bytes += uint64(size)
	}
}
