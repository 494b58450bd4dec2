package flood

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/wire"
	"kaiso.dev/kaiso/loadgen/workload"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Field numbers of kv.proto.
const (
	packedField = 1 // In PackRequest and PackResponse.
	idField     = 1 // In Call and Reply.
	errorField  = 2 // In Reply.
)

// One reply in checkEvery is decoded and verified. A prime, so that all calls of a script get their turn.
const checkEvery = 61

var errMalformed = errors.New("the agent's reply is malformed")

// Script is calls without their IDs. A run goes round it.
type Script struct {
	// Deadline is each call's timeout.
	Deadline time.Duration

	calls [][]byte
	keys  []workload.Key
	taken int
}

// NewScript encodes operations of a mix that only reads and updates.
func NewScript(operations *workload.Stream, count int, deadline time.Duration) *Script {
	s := &Script{Deadline: deadline, calls: make([][]byte, count), keys: make([]workload.Key, count)}
	for i := range count {
		operation, call := operations.Next(), &kaisov1.Call{TimeoutMs: uint32(deadline.Milliseconds())}
		if key := operation.Key.Append(nil); operation.Kind == workload.Read {
			call.Request = &kaisov1.Call_Get{Get: &kaisov1.GetRequest{Key: key}}
		} else {
			call.Request = &kaisov1.Call_Put{Put: &kaisov1.PutRequest{Key: key, Value: operations.Value(operation.Key)}}
		}
		s.calls[i], _ = proto.Marshal(call) // It holds no string.
		s.keys[i] = operation.Key
	}
	return s
}

// take returns a place to start from, far from the last ones.
func (s *Script) take() int {
	s.taken += len(s.calls) * 38 / 100
	return s.taken
}

func (s *Script) appendCall(pack []byte, position int, id uint64) []byte {
	call := s.calls[position%len(s.calls)]
	pack = wire.AppendHead(pack, packedField, protowire.SizeTag(idField)+protowire.SizeVarint(id)+len(call))
	return append(wire.AppendVarint(pack, idField, id), call...)
}

// readReply takes a reply off the front of a pack. It counts on the agent's order of fields, whose tags take one byte.
func (s *Script) readReply(pack *[]byte, first int) (id int, succeeded bool, err error) {
	reply, size := protowire.ConsumeBytes((*pack)[1:])
	if size < 0 || len(reply) < 2 {
		return 0, false, errMalformed
	}
	*pack = (*pack)[1+size:]
	response := reply
	if reply[0]>>3 == idField {
		number, size := protowire.ConsumeVarint(reply[1:])
		if size < 0 || 1+size == len(reply) {
			return 0, false, errMalformed
		}
		id, response = int(number), reply[1+size:]
	}
	if succeeded = response[0]>>3 != errorField; id%checkEvery == 0 && (succeeded || id%(checkEvery*checkEvery) == 0) {
		err = verify(reply, s.keys[(first+id)%len(s.keys)])
	}
	return id, succeeded, err
}

func verify(encoded []byte, key workload.Key) error {
	var reply kaisov1.Reply
	switch err := proto.Unmarshal(encoded, &reply); {
	case err != nil:
		return err
	case reply.GetError().GetRetry() == kaisov1.Retry_RETRY_NEVER && reply.GetError().Code != kaisov1.ErrorCode_ERROR_CODE_DEADLINE_EXCEEDED:
		return fmt.Errorf("a call on key %s failed: %s", key, reply.GetError().Message)
	case reply.GetGet() == nil:
		return nil
	case reply.GetGet().Entry == nil:
		return workload.Missing(key)
	}
	return workload.CheckValue(reply.GetGet().Entry.Value, key)
}
