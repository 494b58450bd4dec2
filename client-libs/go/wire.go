package kaiso

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/wire"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The packed stream's envelopes are written and read by hand, which saves several
// allocations a call. Nearly all requests and responses inside them use the generated code.

// Field numbers of a request in Call, and of its response in Reply.
const (
	kindError protowire.Number = iota + 2
	kindGet
	kindMultiGet
	kindPut
	kindDelete
	kindIncrement
	kindTouch
	kindBatch
	kindDeleteRange
	kindScan
	kindIngest
)

const (
	fieldPacked      = 1  // In PackRequest and PackResponse.
	fieldID          = 1  // In Call and Reply.
	fieldTimeoutMS   = 2  // In Call.
	fieldTraceParent = 15 // In Call.
	fieldEntry       = 1  // In GetResponse.
	fieldValue       = 2  // In Entry.
	fieldVersion     = 3  // In Entry.
	fieldWriteID     = 14 // In every write request.
)

// requestSuffix encodes a keyspace and a route. Every request has these fields under the
// same numbers, and Protobuf merges what is appended, so the result suits them all.
func requestSuffix(keyspace string, route *kaisov1.Route) []byte {
	// The name came out of a message, so it can go into one.
	suffix, _ := proto.Marshal(&kaisov1.GetRequest{Keyspace: keyspace, Route: route})
	return suffix
}

// appendCall adds a call to an encoded PackRequest.
func appendCall(pack []byte, c *call, now time.Time) []byte {
	var writeID []byte
	if c.isWrite {
		writeID = encodeWriteID(c, now)
	}
	requestBytes := len(c.request) + len(c.suffix) + len(writeID)
	// Rounded up, so that the agent does not give up before the caller.
	timeoutMS := min(max(c.deadline.Sub(now).Milliseconds()+1, 1), math.MaxUint32)

	head := make([]byte, 0, 64)
	head = wire.AppendVarint(head, fieldID, c.id)
	head = wire.AppendVarint(head, fieldTimeoutMS, uint64(timeoutMS))
	if c.traceParent != nil {
		head = append(wire.AppendHead(head, fieldTraceParent, len(c.traceParent)), c.traceParent...)
	}
	head = wire.AppendHead(head, c.kind, requestBytes)

	pack = slices.Grow(wire.AppendHead(pack, fieldPacked, len(head)+requestBytes), len(head)+requestBytes)
	return append(append(append(append(pack, head...), c.request...), c.suffix...), writeID...)
}

func encodeWriteID(c *call, now time.Time) []byte {
	session := &c.keyspace.client.session
	id := &kaisov1.WriteId{ClientId: session.clientID}
	if c.sequence == 0 {
		c.sequence, c.firstSent = session.begin(), now
	} else {
		id.ResentAfter = durationpb.New(now.Sub(c.firstSent))
	}
	id.Sequence, id.LowestUnanswered = c.sequence, session.lowestOpen()
	field := wire.AppendHead(make([]byte, 0, 64), fieldWriteID, proto.Size(id))
	field, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(field, id) // It holds no string.
	return field
}

// reply is a Reply whose response is still encoded, in the stream's buffer.
type reply struct {
	id       uint64
	kind     protowire.Number
	response []byte
}

// eachReply splits an encoded PackResponse.
func eachReply(pack []byte, deliver func(reply)) error {
	for len(pack) > 0 {
		outer, err := nextField(&pack)
		if err != nil {
			return err
		}
		if outer.number != fieldPacked {
			continue
		}
		var r reply
		for len(outer.bytes) > 0 {
			switch inner, err := nextField(&outer.bytes); {
			case err != nil:
				return err
			case inner.number == fieldID:
				r.id = inner.varint
			case inner.number <= kindIngest:
				r.kind, r.response = inner.number, inner.bytes
			}
		}
		deliver(r)
	}
	return nil
}

type field struct {
	number protowire.Number
	varint uint64
	bytes  []byte
}

// nextField takes a field off the front of a message.
func nextField(message *[]byte) (f field, err error) {
	number, wireType, size := protowire.ConsumeTag(*message)
	if size < 0 {
		return f, protowire.ParseError(size)
	}
	f.number = number
	rest := (*message)[size:]
	switch wireType {
	case protowire.VarintType:
		f.varint, size = protowire.ConsumeVarint(rest)
	case protowire.BytesType:
		f.bytes, size = protowire.ConsumeBytes(rest)
	default:
		size = protowire.ConsumeFieldValue(number, wireType, rest)
	}
	if size < 0 {
		return f, protowire.ParseError(size)
	}
	*message = rest[size:]
	return f, nil
}

// decodeFor copies the reply into the call's response, or returns the failure that it holds.
func (r reply) decodeFor(c *call) *Error {
	if r.kind == c.kind && (r.kind == kindGet && c.takePlainEntry(r.response) || proto.Unmarshal(r.response, c.response) == nil) {
		return nil
	}
	if r.kind == kindError {
		if failure := new(kaisov1.Error); proto.Unmarshal(r.response, failure) == nil {
			return fromWire(failure)
		}
	}
	return malformedReply()
}

// takePlainEntry decodes the commonest response, a get's value without an expiry, and returns false for any other.
func (c *call) takePlainEntry(encoded []byte) bool {
	response := wire.Reader{Rest: encoded}
	entry := wire.Reader{Rest: response.Bytes(fieldEntry)}
	value, version := entry.Bytes(fieldValue), entry.Varint(fieldVersion)
	if len(value) == 0 || len(response.Rest)+len(entry.Rest) > 0 {
		return false
	}
	c.getEntry.Value, c.getEntry.Version, c.getResponse.Entry = bytes.Clone(value), version, &c.getEntry
	return true
}

func malformedReply() *Error {
	return newError(errors.ErrUnsupported, "the agent's reply does not match the request").withOutcome(true)
}
