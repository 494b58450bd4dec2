package admission

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"

	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/internal/buffers"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// chunkBytes is how much of a message is taken from gRPC at a time.
const chunkBytes = 256 << 10

// source is the stream beneath grpc.ServerStream. RecvMsg takes in a whole message before
// anyone learns its size, which is too late to refuse it.
type source interface {
	ReadMessageHeader(header []byte) error
	Read(bytes int) (mem.BufferSlice, error)
}

// Client is the caller of one stream or unary call.
type Client struct {
	// Messages counts the bytes that its connection is receiving or has yet to send, and Reads
	// those of its connection's reads that wait.
	Messages, Reads *Account
	Priority        Priority

	source   source
	maxBytes int
	header   [5]byte // A flag for compression, and the size.
}

type clientKey struct{}

// ClientOf returns the caller of a method of a guarded service.
func ClientOf(ctx context.Context) *Client { return ctx.Value(clientKey{}).(*Client) }

func newClient(ctx context.Context, c *connection, maxBytes int) *Client {
	client := &Client{Messages: &c.messages, Reads: &c.reads, source: grpc.ServerTransportStreamFromContext(ctx).(source), maxBytes: maxBytes}
	if slices.Contains(metadata.ValueFromIncomingContext(ctx, priorityKey), "low") {
		client.Priority = Low
	}
	return client
}

// MessagesFull is the refusal of a message or a reply that does not fit.
func (c *Client) MessagesFull() *kaisov1.Error {
	return apierror.Overloaded("node_message_memory", "this connection's share of the %s for messages being received and "+
		"replies not yet sent is in use: read replies sooner, or send fewer large calls at once", size.Bytes(c.Messages.pool.size))
}

// Receive lends the next message to use, or returns io.EOF after the last. After any other
// error the stream must end. One caller at a time, and none beside RecvMsg.
func (c *Client) Receive(use func(encoded []byte) error) error {
	if err := c.source.ReadMessageHeader(c.header[:]); err != nil {
		return err
	}
	bytes := int(binary.BigEndian.Uint32(c.header[1:]))
	switch {
	case c.header[0] != 0:
		return apierror.ToStatus(apierror.New(kaisov1.ErrorCode_ERROR_CODE_UNSUPPORTED, "the message is compressed: turn compression off"))
	case bytes > c.maxBytes:
		return apierror.ToStatus(apierror.Limit("message_bytes",
			"the message has %d bytes, and the limit is %d (%s): split it", bytes, c.maxBytes, size.Bytes(c.maxBytes)))
	case c.maxBytes == probeBytes: // A health check is never refused for lack of memory.
		c.Messages.Force(bytes)
	case !c.Messages.Take(bytes, Urgent):
		return apierror.ToStatus(c.MessagesFull())
	}
	defer c.Messages.Give(bytes)
	var buffer *[]byte
	for filled := 0; buffer == nil || filled < bytes; {
		chunk, err := c.source.Read(min(bytes-filled, chunkBytes))
		if errors.Is(err, io.EOF) {
			return apierror.ToStatus(apierror.Invalid("the stream ends within a message"))
		} else if err != nil {
			return err
		}
		if buffer == nil { // Only now, since it may be far larger than was asked for.
			buffer = buffers.Pool.Get(bytes)
			defer buffers.Pool.Put(buffer)
		}
		filled += chunk.CopyTo((*buffer)[filled:])
		chunk.Free()
	}
	return use(*buffer)
}

// receiveOnly is like Receive, for a method that takes one message.
func (c *Client) receiveOnly(use func(encoded []byte) error) error {
	err := c.Receive(func(encoded []byte) error {
		if !errors.Is(c.source.ReadMessageHeader(c.header[:]), io.EOF) {
			return io.EOF
		}
		return use(encoded)
	})
	if errors.Is(err, io.EOF) {
		return apierror.ToStatus(apierror.Invalid("this method takes exactly one message"))
	}
	return err
}

// Discard drops all that the client sends until the stream ends. Left unread, a window of it would stay in memory.
func (c *Client) Discard() {
	for {
		chunk, err := c.source.Read(floorBytes)
		if err != nil {
			return
		}
		chunk.Free()
	}
}

// stream is a grpc.ServerStream whose messages are counted.
type stream struct {
	grpc.ServerStream
	ctx    context.Context
	guard  *Guard
	client *Client
	many   bool // The method takes more than one message.
	window int  // What is held for the messages that wait while the handler does not read.
}

func (s *stream) Context() context.Context { return s.ctx }

func (s *stream) RecvMsg(message any) error {
	if !s.many {
		return s.client.receiveOnly(s.guard.decoder(message))
	}
	if s.window == 0 {
		if !s.client.Messages.Take(limits.StreamWindowBytes, Normal) {
			return apierror.ToStatus(s.client.MessagesFull())
		}
		s.window = limits.StreamWindowBytes
	}
	return s.client.Receive(s.guard.decoder(message))
}
