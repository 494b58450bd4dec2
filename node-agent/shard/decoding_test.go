package shard

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func plainCommand(change func(*kaisov1.PutRequest)) *kaisov1.WriteCommand {
	put := &kaisov1.PutRequest{
		Key: []byte("k"), Value: []byte("value"),
		WriteId: &kaisov1.WriteId{ClientId: make([]byte, 16), Sequence: 300, LowestUnanswered: 290},
	}
	change(put)
	return &kaisov1.WriteCommand{Call: &kaisov1.Call{Id: 7, TimeoutMs: 500, Request: &kaisov1.Call_Put{Put: put}}, DefaultTtlMs: 60_000}
}

func fullChunk(keyspace string) *kaisov1.WriteCommand {
	request := &kaisov1.IngestRequest{
		Keyspace: keyspace, KeyspaceId: 3, LoadId: make([]byte, 16), Start: []byte("a"), Records: []byte("records"),
		IfAbsent: true, KeepVersions: true, ExpectedBytes: 1 << 30,
	}
	return &kaisov1.WriteCommand{Call: &kaisov1.Call{Request: &kaisov1.Call_Ingest{Ingest: request}}, DefaultTtlMs: 60_000}
}

func encodedWrites(commands ...*kaisov1.WriteCommand) []byte {
	encoded, _ := proto.Marshal(&kaisov1.LogCommand{
		FeatureLevel: 1, StampMs: 1 << 40,
		Kind: &kaisov1.LogCommand_Writes{Writes: &kaisov1.WriteCommands{Commands: commands, SessionBytes: 1 << 20}},
	})
	return encoded
}

func FuzzDecodeLogCommand(f *testing.F) {
	plain := plainCommand(func(*kaisov1.PutRequest) {})
	for _, change := range []func(*kaisov1.PutRequest){
		func(put *kaisov1.PutRequest) { put.Key, put.Value, put.WriteId = nil, nil, nil },
		func(put *kaisov1.PutRequest) { put.WriteId, put.Route = &kaisov1.WriteId{}, &kaisov1.Route{} },
		func(put *kaisov1.PutRequest) { put.WriteId.ResentAfter = durationpb.New(time.Second) },
		func(put *kaisov1.PutRequest) { put.Condition = &kaisov1.Condition{Kind: &kaisov1.Condition_Exists{}} },
		func(put *kaisov1.PutRequest) { put.Expiry = keepExpiry },
		func(put *kaisov1.PutRequest) { put.ProtoReflect().SetUnknown([]byte{0x30, 1}) },
		func(put *kaisov1.PutRequest) {
			put.Keyspace, put.Route = "orders", &kaisov1.Route{KeyspaceId: 1, ShardId: 300, Epoch: 2}
		},
	} {
		f.Add(encodedWrites(plain, plainCommand(change), plain))
	}
	f.Add(encodedWrites(&kaisov1.WriteCommand{}, &kaisov1.WriteCommand{Call: plain.Call, SwappedMs: 5}))
	f.Add(append(encodedWrites(plain), encodedWrites(plain)...))
	f.Add(encodedWrites(plain)[:30])
	f.Add(encodedWrites(fullChunk(""), plain, fullChunk("orders")))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var want kaisov1.LogCommand
		wantErr := proto.Unmarshal(encoded, &want)
		got, err := DecodeLogCommand(encoded)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, &want) {
			t.Fatalf("got %v and %v; Protobuf gives %v and %v", got, err, &want, wantErr)
		}
	})
}

func TestPlainPutsOfAnEntryTakeAnAllocationEach(t *testing.T) {
	const puts = 100
	encoded := encodedWrites(slices.Repeat([]*kaisov1.WriteCommand{plainCommand(func(*kaisov1.PutRequest) {})}, puts)...)
	if allocations := testing.AllocsPerRun(10, func() { _, _ = DecodeLogCommand(encoded) }); allocations > puts+20 {
		t.Errorf("%d puts take %v allocations", puts, allocations)
	}
}

func TestAChunksRecordsAreNotCopiedOutOfItsEntry(t *testing.T) {
	encoded := encodedWrites(fullChunk(""))
	command, err := DecodeLogCommand(encoded)
	if err != nil {
		t.Fatal(err)
	}
	if records := command.GetWrites().Commands[0].Call.GetIngest().Records; &records[0] != &encoded[bytes.Index(encoded, records)] {
		t.Error("the records were copied")
	}
}

func TestGrowingAPlainPutsFieldsLeavesItsBytesAlone(t *testing.T) {
	encoded, _ := proto.Marshal(plainCommand(func(*kaisov1.PutRequest) {}).Call)
	before := bytes.Clone(encoded)
	put := new(PlainPut).Decode(encoded).GetPut()
	put.Key, put.Value, put.WriteId.ClientId = append(put.Key, 0xff), append(put.Value, 0xff), append(put.WriteId.ClientId, 0xff)
	if !bytes.Equal(encoded, before) {
		t.Errorf("%x became %x", before, encoded)
	}
}

func TestRepliesAreRememberedAsProtobufEncodesThem(t *testing.T) {
	replies := []*kaisov1.Reply{sessionExpired(), {Id: 3, Response: &kaisov1.Reply_Put{Put: &kaisov1.PutResponse{Version: 1}}}}
	for _, version := range []uint64{0, 1, 128, 1<<64 - 1} {
		replies = append(replies, &kaisov1.Reply{Response: &kaisov1.Reply_Put{Put: &kaisov1.PutResponse{Version: version}}})
	}
	for _, reply := range replies {
		if want, _ := proto.Marshal(reply); !bytes.Equal(encodeReply(reply), want) {
			t.Errorf("%v became %x, not %x", reply, encodeReply(reply), want)
		}
	}
}
