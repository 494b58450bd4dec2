package api

import (
	"iter"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/limits"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// These look into messages without decoding them, which is how a flood is refused cheaply.

// minElementBytes is what an empty element of a list takes on the wire.
const minElementBytes = 2

// checkPack counts an encoded pack's calls, and its keys unless it is too short to hold too many.
// It counts the keys of all calls together, since each may keep within its own limit.
func checkPack(encoded []byte) (int, *kaisov1.Error) {
	calls, keys, countKeys := 0, 0, len(encoded) > minElementBytes*limits.PackKeys
	for number, call := range fields(encoded) {
		if number != packedField {
			continue
		}
		if calls++; calls > limits.PackCalls {
			return 0, apierror.Limit("pack_calls",
				"a message has more than the limit of %d calls, and none of them ran: split it", limits.PackCalls)
		}
		if countKeys {
			keys += keysOfCall(call)
		}
		if keys > limits.PackKeys {
			return 0, apierror.Limit("pack_keys",
				"a message's Batch and MultiGet calls have more than the limit of %d keys, and no call of it ran: split it", limits.PackKeys)
		}
	}
	return calls, nil
}

// withdraw takes the calls whose timeout is picked out of an encoded pack, which it overwrites.
func withdraw(encoded []byte, pick func(timeout time.Duration) bool) (ids []uint64, rest []byte) {
	rest = encoded[:0]
	for len(encoded) > 0 {
		number, call, size := nextField(encoded)
		if size < 0 {
			break // The decoder reports it.
		}
		if id, timeout := headOf(call); number == packedField && call != nil && pick(timeout) {
			ids = append(ids, id)
		} else {
			rest = append(rest, encoded[:size]...)
		}
		encoded = encoded[size:]
	}
	return ids, append(rest, encoded...)
}

func headOf(call []byte) (id uint64, timeout time.Duration) {
	for len(call) > 0 {
		number, wireType, tagSize := protowire.ConsumeTag(call)
		if tagSize < 0 {
			break
		}
		value, size := protowire.ConsumeVarint(call[tagSize:])
		switch {
		case wireType != protowire.VarintType:
			size = protowire.ConsumeFieldValue(number, wireType, call[tagSize:])
		case number == idField:
			id = value
		case number == timeoutField:
			timeout = time.Duration(uint32(value)) * time.Millisecond
		}
		if size < 0 {
			break
		}
		call = call[tagSize+size:]
	}
	return id, timeout
}

// nextField reads a message's first field. Its content is nil unless it is length-delimited, and its size negative at damage.
func nextField(encoded []byte) (number protowire.Number, content []byte, size int) {
	number, wireType, tagSize := protowire.ConsumeTag(encoded)
	switch {
	case tagSize < 0:
		return 0, nil, tagSize
	case wireType == protowire.BytesType:
		content, size = protowire.ConsumeBytes(encoded[tagSize:])
	default:
		size = protowire.ConsumeFieldValue(number, wireType, encoded[tagSize:])
	}
	if size < 0 {
		return 0, nil, size
	}
	return number, content, tagSize + size
}

// keysOfCall looks at every request in a call, since Protobuf merges those that repeat.
func keysOfCall(call []byte) (keys int) {
	for kind, request := range fields(call) {
		if kind != multiGetField && kind != batchField {
			continue
		}
		for number := range fields(request) {
			if number == keysField {
				keys++
			}
		}
	}
	return keys
}

// fields yields a message's length-delimited fields. It stops at damage, which the decoder reports.
func fields(encoded []byte) iter.Seq2[protowire.Number, []byte] {
	return func(yield func(protowire.Number, []byte) bool) {
		for rest := encoded; len(rest) > 0; {
			number, content, size := nextField(rest)
			if size < 0 || content != nil && !yield(number, content) {
				return
			}
			rest = rest[size:]
		}
	}
}

// clipList cuts a message after the element that takes a list past its limit. Two bytes on
// the wire can decode to a hundred, so a message of 40 MiB could otherwise take gigabytes.
func clipList(encoded []byte, list protowire.Number, limit int) []byte {
	if len(encoded) <= minElementBytes*limit {
		return encoded
	}
	for end, count := 0, 0; end < len(encoded); {
		number, _, size := protowire.ConsumeField(encoded[end:])
		if size < 0 {
			break // The decoder reports it.
		}
		if end += size; number == list {
			if count++; count > limit {
				return encoded[:end]
			}
		}
	}
	return encoded
}
