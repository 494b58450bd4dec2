package shard

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/wire"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Most writes are puts with no condition and no expiry, and each is decoded once on every replica. The generated
// code takes ten allocations for one. These give the same messages with one, and leave all else to that code,
// but for a bulk load's chunk, whose megabytes it would copy.

const (
	// In Call. Reply has the same number for a put.
	idField, timeoutField, putField, ingestField = 1, 2, 5, 12
	// In PutRequest.
	keyspaceField, keyField, valueField, writeIDField, routeField = 1, 2, 3, 14, 15
	// In WriteCommands.
	commandsField, sessionBytesField = 1, 2
)

// PlainPut is the messages of one such call.
type PlainPut struct {
	call    kaisov1.Call
	kind    kaisov1.Call_Put
	request kaisov1.PutRequest
	id      kaisov1.WriteId
	route   kaisov1.Route
}

// IsPut reports whether an encoded Call begins as a put does.
func IsPut(encoded []byte) bool {
	call := wire.Reader{Rest: encoded}
	call.Varint(idField)
	call.Varint(timeoutField)
	return call.Bytes(putField) != nil
}

// Decode takes a Call whose fields come in the order in which the Go SDK or a Protobuf library writes them.
// The result shares its bytes. It is nil for any other call.
func (p *PlainPut) Decode(encoded []byte) *kaisov1.Call {
	call := wire.Reader{Rest: encoded}
	p.call.Id, p.call.TimeoutMs = call.Varint(idField), uint32(call.Varint(timeoutField))
	request := wire.Reader{Rest: call.Bytes(putField)}
	if request.Rest == nil {
		return nil
	}
	keyspace := request.Bytes(keyspaceField)
	p.request.Key, p.request.Value = slices.Clip(request.Bytes(keyField)), slices.Clip(request.Bytes(valueField))
	if keyspace == nil {
		keyspace = request.Bytes(keyspaceField)
	}
	route, id := wire.Reader{Rest: request.Bytes(routeField)}, wire.Reader{Rest: request.Bytes(writeIDField)}
	if route.Rest == nil {
		route.Rest = request.Bytes(routeField)
	}
	if route.Rest != nil {
		p.route.KeyspaceId, p.route.ShardId, p.route.Epoch = route.Varint(1), route.Varint(2), route.Varint(3)
		p.request.Route = &p.route
	}
	if id.Rest != nil {
		p.id.ClientId, p.id.Sequence, p.id.LowestUnanswered = slices.Clip(id.Bytes(1)), id.Varint(2), id.Varint(3)
		p.request.WriteId = &p.id
	}
	if len(call.Rest)+len(request.Rest)+len(route.Rest)+len(id.Rest) > 0 || !utf8.Valid(keyspace) {
		return nil
	}
	p.request.Keyspace, p.kind.Put, p.call.Request = string(keyspace), &p.request, &p.kind
	return &p.call
}

// DecodeLogCommand decodes as Protobuf does, but the result may share its bytes.
func DecodeLogCommand(encoded []byte) (*kaisov1.LogCommand, error) {
	outer := wire.Reader{Rest: encoded}
	command := &kaisov1.LogCommand{FeatureLevel: uint32(outer.Varint(1)), StampMs: int64(outer.Varint(2))}
	if list := outer.Bytes(3); list != nil && len(outer.Rest) == 0 {
		if writes := decodeWrites(list); writes != nil {
			command.Kind = &kaisov1.LogCommand_Writes{Writes: writes}
			return command, nil
		}
	}
	return command, proto.Unmarshal(encoded, command)
}

// decodeWrites returns nil if it meets damage, or a field that it does not expect.
func decodeWrites(encoded []byte) *kaisov1.WriteCommands {
	list, writes := wire.Reader{Rest: encoded}, &kaisov1.WriteCommands{}
	for next := list.Bytes(commandsField); next != nil; next = list.Bytes(commandsField) {
		command := decodePlainCommand(next)
		if command == nil {
			if command = new(kaisov1.WriteCommand); proto.Unmarshal(next, command) != nil {
				return nil
			}
		}
		writes.Commands = append(writes.Commands, command)
	}
	if writes.SessionBytes = list.Varint(sessionBytesField); len(list.Rest) > 0 {
		return nil
	}
	return writes
}

func decodePlainCommand(encoded []byte) *kaisov1.WriteCommand {
	fields := wire.Reader{Rest: encoded}
	call, defaultTTLMs := fields.Bytes(1), fields.Varint(2)
	if len(fields.Rest) > 0 {
		return nil
	}
	if !IsPut(call) {
		return decodeChunk(call, int64(defaultTTLMs))
	}
	var both struct {
		command kaisov1.WriteCommand
		put     PlainPut
	}
	if both.command.Call = both.put.Decode(call); both.command.Call == nil {
		return nil
	}
	both.command.DefaultTtlMs = int64(defaultTTLMs)
	return &both.command
}

// decodeChunk takes a Call as a leader logs it, with no keyspace name or route. It returns nil for any other.
func decodeChunk(encoded []byte, defaultTTLMs int64) *kaisov1.WriteCommand {
	call := wire.Reader{Rest: encoded}
	fields := wire.Reader{Rest: call.Bytes(ingestField)}
	if fields.Rest == nil || len(call.Rest) > 0 {
		return nil
	}
	request := &kaisov1.IngestRequest{
		KeyspaceId: fields.Varint(2), LoadId: bytes.Clone(fields.Bytes(3)), Start: bytes.Clone(fields.Bytes(4)),
		Records:  slices.Clip(fields.Bytes(5)),
		IfAbsent: fields.Varint(6) != 0, KeepVersions: fields.Varint(7) != 0, ExpectedBytes: fields.Varint(8),
	}
	if len(fields.Rest) > 0 {
		return nil
	}
	return &kaisov1.WriteCommand{Call: &kaisov1.Call{Request: &kaisov1.Call_Ingest{Ingest: request}}, DefaultTtlMs: defaultTTLMs}
}

// encodeReply encodes as Protobuf does.
func encodeReply(reply *kaisov1.Reply) []byte {
	if version := reply.GetPut().GetVersion(); version != 0 && reply.Id == 0 {
		size := 1 + protowire.SizeVarint(version)
		return wire.AppendVarint(wire.AppendHead(make([]byte, 0, 2+size), putField, size), 1, version)
	}
	encoded, _ := proto.Marshal(reply) // Only a string that is not UTF-8 fails, and apierror makes none.
	return encoded
}
