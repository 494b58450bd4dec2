package peer

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const answerInterval = 400 * time.Millisecond

// Deliver may outlive Close, until its next request, but then calls nothing.
func (s service) Deliver(stream kaisov1.PeerService_DeliverServer) error {
	n := s.network
	from, err := n.checkGreeting(stream.Context())
	if err != nil {
		return err
	}
	l := n.linkTo(from.nodeID)
	l.greeted(from)
	defer l.ended(from)

	var (
		request    kaisov1.DeliverRequest
		messages   []Message
		answeredAt time.Time
	)
	for {
		if err := stream.RecvMsg(&request); err != nil {
			return err
		}
		if messages, err = unpack(messages[:0], &request); err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		now := time.Now()
		if !l.heard(from, now, request.GetSick(), request.GetFull()) {
			return status.Error(codes.Aborted, "a newer stream from this node has replaced this one")
		}
		l.busy.Store(request.GetBusy())
		if !n.deliver(from.nodeID, messages) {
			return errClosed
		}
		clear(messages)
		if now.Sub(answeredAt) >= answerInterval {
			answeredAt = now
			if err := stream.Send(&kaisov1.DeliverResponse{}); err != nil {
				return err
			}
		}
	}
}

func (n *Network) deliver(fromNodeID string, messages []Message) bool {
	if !n.begin() {
		return false
	}
	defer n.tasks.Done()
	if len(messages) > 0 {
		n.options.Handler.Deliver(fromNodeID, messages)
	}
	return true
}
