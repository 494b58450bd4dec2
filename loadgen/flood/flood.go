// Package flood offers an agent more calls than it can answer. An SDK cannot: it spends about as much
// on a call as the agent does, and backs off. So the calls are encoded beforehand, and never sent again.
package flood

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"kaiso.dev/kaiso/internal/buffers"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/wire"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// connections lets the agent use more than one core.
	connections = 2
	packCalls   = 1024
	sendEvery   = time.Millisecond
	socketBytes = 256 << 10
)

// Options say how to send. One of Rate and InFlight is set.
type Options struct {
	Duration time.Duration
	// Rate is the calls a second of an open loop: they are sent on schedule, whatever the agent does.
	Rate float64
	// InFlight is the number of calls that a closed loop keeps under way.
	InFlight int
}

// Result is in calls a second.
type Result struct {
	// Offered were sent within the duration, and each was answered in the end.
	Offered float64
	// Good succeeded within the duration and, in an open loop, within the script's deadline from when they were due.
	Good float64
}

// Run plays a script against the keyspace "default" of an agent that leads all of it.
func Run(ctx context.Context, endpoint string, script *Script, options Options) (Result, error) {
	group, ctx := errgroup.WithContext(ctx)
	streams, start := make([]stream, connections), time.Now()
	for i := range streams {
		s := &streams[i]
		s.script, s.first, s.start, s.replied = script, script.take(), start, make(chan struct{}, 1)
		s.Options = Options{options.Duration, options.Rate / connections, options.InFlight / connections}
		group.Go(func() error { return s.run(ctx, endpoint) })
	}
	err := group.Wait()
	var result Result
	for i := range streams {
		result.Offered += float64(streams[i].sent) / options.Duration.Seconds()
		result.Good += float64(streams[i].good) / options.Duration.Seconds()
	}
	return result, err
}

// stream numbers its calls from 0, and call n is the script's call first+n.
type stream struct {
	Options
	script *Script
	first  int
	start  time.Time

	sent, good int
	answered   atomic.Int64
	replied    chan struct{}
}

func (s *stream) run(ctx context.Context, endpoint string) error {
	connection, err := grpc.NewClient("passthrough:///"+endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(limits.StreamWindowBytes), grpc.WithStaticConnWindowSize(limits.ConnectionWindowBytes),
		grpc.WithReadBufferSize(socketBytes), grpc.WithWriteBufferSize(socketBytes))
	if err != nil {
		return err
	}
	defer connection.Close()
	group, ctx := errgroup.WithContext(ctx)
	transport, err := connection.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true},
		kaisov1.KeyValueService_Pack_FullMethodName, grpc.ForceCodecV2(wire.Codec{}))
	if err != nil {
		return err
	}
	group.Go(func() error { return s.send(ctx, transport) })
	group.Go(func() error { return s.receive(transport) })
	if err = group.Wait(); err == nil && int(s.answered.Load()) != s.sent {
		err = fmt.Errorf("the agent answered %d of %d calls", s.answered.Load(), s.sent)
	}
	return err
}

func (s *stream) send(ctx context.Context, transport grpc.ClientStream) error {
	for ticks := time.Tick(sendEvery); time.Since(s.start) < s.Duration; {
		due := s.InFlight + int(s.answered.Load())
		if s.Rate > 0 {
			due = int(time.Since(s.start).Seconds() * s.Rate)
		}
		for s.sent < due && time.Since(s.start) < s.Duration {
			pack := buffers.Pool.Get(0)
			for end := min(due, s.sent+packCalls); s.sent < end; s.sent++ {
				*pack = s.script.appendCall(*pack, s.first+s.sent, uint64(s.sent))
			}
			if transport.SendMsg(pack) != nil {
				return nil //nolint:nilerr // receive learns the cause.
			}
		}
		next := s.replied
		if s.Rate > 0 {
			next = nil
		}
		select {
		case <-next:
		case <-ticks:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return transport.CloseSend()
}

func (s *stream) receive(transport grpc.ClientStream) error {
	for pack := []byte(nil); ; {
		if err := transport.RecvMsg(&pack); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		now, replies := time.Since(s.start), 0
		oldestInTime := int((now - s.script.Deadline).Seconds() * s.Rate)
		for rest := pack; len(rest) > 0; replies++ {
			id, succeeded, err := s.script.readReply(&rest, s.first)
			if err != nil {
				return err
			}
			if succeeded && id >= oldestInTime && now <= s.Duration {
				s.good++
			}
		}
		s.answered.Add(int64(replies))
		select {
		case s.replied <- struct{}{}:
		default:
		}
	}
}
