package peer

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

var errDamagedAtSource = errors.New("the snapshot crossed the wire intact, but is damaged")

func (s service) SendSnapshot(stream kaisov1.PeerService_SendSnapshotServer) error {
	n := s.network
	if _, err := n.checkGreeting(stream.Context()); err != nil {
		return err
	}
	if !n.begin() {
		return errClosed
	}
	defer n.tasks.Done()
	select {
	case n.receiving <- struct{}{}:
		defer func() { <-n.receiving }()
	default:
		return status.Errorf(codes.ResourceExhausted, "this node is already receiving %d snapshots; offer it again later", maxSnapshots)
	}

	r := snapshotReceiver{n, stream}
	shard, err := r.readOffer()
	if err != nil {
		return err
	}
	label, finish, err := n.options.Handler.AcceptSnapshot(shard)
	if err != nil {
		return err
	}
	err = r.importAs(label)
	verdict := cmp.Or(finish(err), err)
	if errors.Is(err, errDamagedAtSource) {
		return status.Error(codes.DataLoss, err.Error())
	}
	if status.Code(verdict) == codes.DataLoss { // That code would blame the sender's files.
		return status.Error(codes.Internal, verdict.Error())
	}
	return verdict
}

type snapshotReceiver struct {
	network *Network
	stream  kaisov1.PeerService_SendSnapshotServer
}

// next gives up at a stall or at Close. The read that it leaves behind ends with the call.
func (r snapshotReceiver) next() (*kaisov1.SendSnapshotRequest, error) {
	request := &kaisov1.SendSnapshotRequest{}
	read := make(chan error, 1)
	go func() { read <- r.stream.RecvMsg(request) }()
	select {
	case err := <-read:
		return request, err
	case <-time.After(r.network.snapshotStall):
		return nil, status.Errorf(codes.DeadlineExceeded, "the snapshot's sender has stalled for %v", r.network.snapshotStall)
	case <-r.network.running.Done():
		return nil, errClosed
	}
}

func outOfOrder(wanted string) error {
	return status.Errorf(codes.InvalidArgument, "the snapshot's next step must be %s", wanted)
}

func (r snapshotReceiver) readOffer() (*kaisov1.ShardDescriptor, error) {
	request, err := r.next()
	if err != nil {
		return nil, err
	}
	offer := request.GetOffer()
	if offer.GetShard() == nil {
		return nil, outOfOrder("an offer that names its shard")
	}
	if offer.GetFormat() != snapshotFormat {
		return nil, status.Errorf(codes.FailedPrecondition,
			"the snapshot is of format %d, and this agent knows only %d: upgrade it", offer.GetFormat(), snapshotFormat)
	}
	return offer.GetShard(), nil
}

func (r snapshotReceiver) importAs(label string) error {
	if err := r.stream.Send(&kaisov1.SendSnapshotResponse{}); err != nil {
		return err
	}
	request, err := r.next()
	if err != nil {
		return err
	}
	if len(request.GetFiles().GetFiles()) == 0 {
		return outOfOrder("its files")
	}
	var files []store.File
	for _, file := range request.GetFiles().GetFiles() {
		files = append(files, store.File{Name: file.GetName(), Bytes: file.GetBytes(), Level: file.GetLevel()})
	}
	imported, err := r.network.options.Storage.Import(label, files)
	if err != nil {
		return err
	}
	defer imported.Close()
	if err := r.copyPieces(imported); err != nil {
		return err
	}
	if err = imported.Finish(); errors.Is(err, store.ErrCorrupt) {
		return fmt.Errorf("%w: %w", errDamagedAtSource, err)
	}
	return err
}

func (r snapshotReceiver) copyPieces(to io.Writer) error {
	for offset, checksum := 0, uint32(0); ; {
		request, err := r.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		data := request.GetPiece().GetData()
		if len(data) == 0 {
			return outOfOrder("a piece with data")
		}
		if checksum = crc32.Update(checksum, castagnoli, data); checksum != request.GetPiece().GetChecksum() {
			return status.Errorf(codes.Aborted, "the snapshot's piece at byte %d fails its checksum", offset)
		}
		if _, err := to.Write(data); err != nil {
			return err
		}
		offset += len(data)
	}
}
