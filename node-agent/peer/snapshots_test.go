package peer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const snapshotBytes = 1 << 20

var value = bytes.Repeat([]byte("value"), snapshotBytes/5)

// transfer is a node a with one instance, and a node b with none.
type transfer struct {
	t        *testing.T
	a, b     *node
	instance *store.Instance
	source   string // a's tier.
	folder   string // b's tier.
}

func openStorage(t *testing.T, folder string) *store.Node {
	storage, err := store.Open(store.Config{Unlogged: true, SkipProfiling: true, Tiers: []store.Tier{
		{Name: "disk", AllowVolatile: true, Devices: []store.Device{{Path: folder, CapacityBytes: 256 << 20}}},
	}})
	must(t, err)
	t.Cleanup(storage.Close)
	return storage
}

func newTransfer(t *testing.T, adjust ...func(*node)) *transfer {
	t.Parallel()
	x := &transfer{t: t, source: t.TempDir(), folder: t.TempDir()}
	var err error
	x.instance, err = openStorage(t, x.source).OpenOrCreateInstance("source", store.LSM)
	must(t, err)
	t.Cleanup(x.instance.Close)
	var writes store.Writes
	writes.Put(store.Data, []byte("key"), value, store.Header{})
	must(t, x.instance.Apply(&writes, 0))

	storage := openStorage(t, x.folder)
	x.a = start(t, "a", adjust...)
	x.b = start(t, "b", append(adjust, func(n *node) { n.options.Storage = storage })...)
	x.a.learn(x.b)
	return x
}

func (x *transfer) send(ctx context.Context, shardID uint64, export func() (*store.Export, error)) <-chan error {
	done := make(chan error, 1)
	go func() { done <- x.a.SendSnapshot(ctx, "b", &kaisov1.ShardDescriptor{ShardId: shardID}, export) }()
	return done
}

// wantNothing checks that the receiver finished once, with this failure, and kept nothing.
func (x *transfer) wantNothing(cause string) {
	x.t.Helper()
	wantError(x.t, await(x.t, x.b.finished), cause)
	labels, err := x.b.options.Storage.Instances()
	must(x.t, err)
	if left := x.files(""); len(labels)+len(left)+len(x.b.finished) > 0 {
		x.t.Fatalf("%v and %v are left, or it finished twice", labels, left)
	}
}

func (x *transfer) files(pattern string) []string {
	found, err := filepath.Glob(filepath.Join(x.folder, "shard-*", pattern))
	must(x.t, err)
	return found
}

// steps returns the requests of a sound snapshot, with its bytes in two pieces.
func (x *transfer) steps() []*kaisov1.SendSnapshotRequest {
	export, err := x.instance.Export()
	must(x.t, err)
	defer export.Close()
	data, err := io.ReadAll(export)
	must(x.t, err)
	files := &kaisov1.SnapshotFiles{}
	for _, file := range export.Files() {
		files.Files = append(files.Files, &kaisov1.SnapshotFile{Name: file.Name, Bytes: file.Bytes})
	}
	piece := func(start, end int) *kaisov1.SendSnapshotRequest_Piece {
		return &kaisov1.SendSnapshotRequest_Piece{Piece: &kaisov1.SnapshotPiece{Data: data[start:end], Checksum: crc32.Checksum(data[:end], castagnoli)}}
	}
	return []*kaisov1.SendSnapshotRequest{
		{Step: &kaisov1.SendSnapshotRequest_Offer{Offer: &kaisov1.SnapshotOffer{Format: snapshotFormat, Shard: &kaisov1.ShardDescriptor{}}}},
		{Step: &kaisov1.SendSnapshotRequest_Files{Files: files}},
		{Step: piece(0, 1000)},
		{Step: piece(1000, len(data))},
	}
}

func (x *transfer) sendRaw(steps []*kaisov1.SendSnapshotRequest) kaisov1.PeerService_SendSnapshotClient {
	ctx, client := openRaw(x.t, x.a, x.b)
	stream, err := client.SendSnapshot(ctx)
	must(x.t, err)
	for _, step := range steps {
		_ = stream.Send(step) // Recv has the cause.
	}
	return stream
}

func outcome(stream kaisov1.PeerService_SendSnapshotClient) (err error) {
	for err = stream.CloseSend(); err == nil; {
		_, err = stream.Recv()
	}
	return err
}

func atRate(bytesPerSecond uint64) func(*node) {
	return func(n *node) { n.snapshotPace = newSnapshotPace(bytesPerSecond) }
}

func TestSnapshotsArriveWithinOneRateForTheNode(t *testing.T) {
	x := newTransfer(t, atRate(2*snapshotBytes))
	began := time.Now()
	var sends []<-chan error
	for shardID := range uint64(4) { // More than may run at once.
		sends = append(sends, x.send(t.Context(), shardID, x.instance.Export))
	}
	for shardID, done := range sends {
		must(t, await(t, done))
		must(t, await(t, x.b.finished))
		instance, err := x.b.options.Storage.OpenInstance(fmt.Sprint("shard-", shardID))
		must(t, err)
		var page store.Page
		err = instance.Scan(store.Range{MaxEntries: 2}, &page)
		instance.Close()
		if err != nil || page.Len() != 1 || !bytes.Equal(page.Entry(0).Value, value) {
			t.Fatalf("shard %d differs: %v", shardID, err)
		}
	}
	if took := time.Since(began); took < 1800*time.Millisecond {
		t.Errorf("two seconds' worth took %v", took)
	}
}

func TestARefusedOfferExportsNothing(t *testing.T) {
	x := newTransfer(t, func(n *node) { n.refusal = errors.New("not wanted") })
	wantError(t, await(t, x.send(t.Context(), 1, nil)), "not wanted")
	if len(x.b.finished) > 0 {
		t.Error("finish was called")
	}
	wantError(t, x.a.SendSnapshot(t.Context(), "stranger", nil, nil), "address is not known")
}

func TestTheSenderHearsOfAFailedFinish(t *testing.T) {
	x := newTransfer(t, func(n *node) { n.verdict = status.Error(codes.DataLoss, "cannot install") })
	err := await(t, x.send(t.Context(), 1, x.instance.Export))
	wantError(t, err, "cannot install")
	if errors.Is(err, store.ErrCorrupt) {
		t.Error("the sender's files were blamed")
	}
	must(t, await(t, x.b.finished))
}

func TestTheSenderHearsThatItsFilesAreDamaged(t *testing.T) {
	x := newTransfer(t)
	must(t, x.instance.Flush())
	tables, err := filepath.Glob(filepath.Join(x.source, "source*", "*.sst"))
	must(t, err)
	table, err := os.OpenFile(tables[0], os.O_WRONLY, 0)
	must(t, err)
	defer table.Close()
	wantBlame := func(cause string) {
		t.Helper()
		err := await(t, x.send(t.Context(), 1, x.instance.Export))
		wantError(t, err, cause)
		if !errors.Is(err, store.ErrCorrupt) {
			t.Errorf("%v is not ErrCorrupt", err)
		}
		x.wantNothing("")
	}
	_, err = table.WriteAt([]byte("damage"), 1000)
	must(t, err)
	wantBlame("checksum mismatch")
	must(t, table.Truncate(1000))
	wantBlame("read the export")
}

func TestABadSnapshotLeavesNothing(t *testing.T) {
	x := newTransfer(t)
	type steps = []*kaisov1.SendSnapshotRequest
	for cause, spoil := range map[string]func(steps) steps{
		"at byte 1000 fails its checksum": func(s steps) steps { s[3].GetPiece().Data[5] ^= 1; return s },
		"at byte 0 fails its checksum":    func(s steps) steps { return slices.Delete(s, 2, 3) },
		"ends before all of":              func(s steps) steps { return s[:3] },
		"must be its files":               func(s steps) steps { return slices.Delete(s, 1, 2) },
		"must be a piece":                 func(s steps) steps { return append(s, s[0]) },
		"is not a table":                  func(s steps) steps { s[1].GetFiles().Files[0].Name = "../1.sst"; return s },
		"the tiers have room for":         func(s steps) steps { s[1].GetFiles().Files[0].Bytes = 1 << 30; return s },
	} {
		err := outcome(x.sendRaw(spoil(x.steps())))
		wantError(t, err, cause)
		if status.Code(err) == codes.DataLoss {
			t.Errorf("%v blames the sender's files", err)
		}
		x.wantNothing(cause)
	}
	newer := x.steps()
	newer[0].GetOffer().Format++
	wantError(t, outcome(x.sendRaw(newer)), "of format 2")
	wantError(t, outcome(x.sendRaw(x.steps()[1:])), "must be an offer")
	if err := outcome(x.sendRaw(x.steps())); !errors.Is(err, io.EOF) {
		t.Fatalf("a sound snapshot: %v", err)
	}
}

func TestAnAbortedSnapshotLeavesNothing(t *testing.T) {
	x := newTransfer(t, atRate(1000))
	failure := errors.New("cannot flush")
	if err := await(t, x.send(t.Context(), 1, func() (*store.Export, error) { return nil, failure })); !errors.Is(err, failure) {
		t.Fatal(err)
	}
	x.wantNothing("")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	abortBy := func(ctx context.Context, abort func(), cause string) {
		done := x.send(ctx, 1, x.instance.Export)
		eventually(t, "a table is begun", func() bool { return len(x.files("*.sst")) > 0 })
		abort()
		wantError(t, await(t, done), cause)
		x.wantNothing("")
	}
	abortBy(ctx, cancel, "canceled")
	abortBy(t.Context(), x.a.Close, "stopping")

	x.a = start(t, "a", atRate(1000))
	x.a.learn(x.b)
	abortBy(t.Context(), func() {
		if x.b.Close(); len(x.b.finished) == 0 {
			t.Error("Close did not wait for the import")
		}
	}, "stopping")
}

func TestAStallEndsASnapshot(t *testing.T) {
	x := newTransfer(t, func(n *node) { n.snapshotStall = 2 * time.Second })
	x.sendRaw(x.steps()[:3])
	x.wantNothing("stalled")

	x.b.gate.Lock()
	defer x.b.gate.Unlock()
	wantError(t, await(t, x.send(t.Context(), 1, x.instance.Export)), "it has stalled")
}

func TestAThirdSnapshotIsRefused(t *testing.T) {
	x := newTransfer(t)
	for range maxSnapshots {
		_, err := x.sendRaw(x.steps()[:1]).Recv()
		must(t, err)
	}
	wantError(t, await(t, x.send(t.Context(), 1, nil)), "already receiving 2 snapshots")
}
