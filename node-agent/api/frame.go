package api

import (
	"slices"
	"sync"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/wire"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// frameBytes is the size of a frame that many small replies share.
	frameBytes = 256 << 10
	// tightFrameBytes is the size below which a frame is copied before it is sent. gRPC bounds
	// its queue by length, so a client that stops reading could pin thousands of empty frames.
	tightFrameBytes = 4 << 10
)

// frame is an encoded PackResponse. Replies are encoded straight into it, so that a value
// is copied once between the storage library's buffer and gRPC's.
type frame []byte

// plainEntry is set for the commonest reply, which is encoded by hand: a get's value, without an expiry.
func plainEntry(reply *kaisov1.Reply) (entry *kaisov1.Entry, size int) {
	if entry = reply.GetGet().GetEntry(); entry == nil || entry.ExpiresAt != nil || len(entry.Key) > 0 {
		return nil, 0
	}
	return entry, 2*tagBytes + protowire.SizeBytes(len(entry.Value)) + protowire.SizeVarint(entry.Version)
}

func sizeOf(reply *kaisov1.Reply) int {
	if entry, size := plainEntry(reply); entry != nil {
		return 2*tagBytes + protowire.SizeVarint(reply.Id) + protowire.SizeBytes(tagBytes+protowire.SizeBytes(size))
	}
	return proto.Size(reply)
}

// add appends a reply whose sizeOf has just been taken.
func (f *frame) add(reply *kaisov1.Reply, size int) (err error) {
	f.begin(size)
	if entry, entrySize := plainEntry(reply); entry != nil {
		b := wire.AppendVarint(*f, idField, reply.Id)
		b = wire.AppendHead(wire.AppendHead(b, getField, tagBytes+protowire.SizeBytes(entrySize)), entryField, entrySize)
		*f = wire.AppendVarint(append(wire.AppendHead(b, valueField, len(entry.Value)), entry.Value...), versionField, entry.Version)
		return nil
	}
	*f, err = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(*f, reply)
	return err
}

func (f *frame) begin(replySize int) {
	*f = wire.AppendHead(*f, packedField, replySize)
}

func framedSize(size int) int { return protowire.SizeTag(packedField) + protowire.SizeBytes(size) }

var frames = sync.Pool{New: func() any { return new(make([]byte, 0, frameBytes)) }}

// framePool counts a connection's frames in its account, until gRPC has put them on the wire.
type framePool struct{ admission.Lender }

// exact returns a frame for one reply.
func (p framePool) exact(bytes int) *frame {
	f := (*frame)(p.Get(bytes))
	*f = (*f)[:0]
	return f
}

// shared returns a frame for a reply and those that follow it. It is small while memory is short.
func (p framePool) shared(bytes int) *frame {
	if p.Account.Take(frameBytes, admission.Normal) {
		return (*frame)(frames.Get().(*[]byte))
	}
	return p.exact(max(bytes, tightFrameBytes))
}

func (p framePool) Put(buffer *[]byte) {
	if p.Lender.Put(buffer); cap(*buffer) == frameBytes {
		*buffer = (*buffer)[:0]
		frames.Put(buffer)
	}
}

func (p framePool) free(f *frame) { p.Put((*[]byte)(f)) }

// message hands a frame over for sending.
func (p framePool) message(f *frame) mem.Buffer {
	if len(*f) < tightFrameBytes {
		defer p.free(f)
		return mem.SliceBuffer(slices.Clone(*f))
	}
	return admission.Lend((*[]byte)(f), p)
}
