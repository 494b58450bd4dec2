package api

import (
	"context"
	"sync"
	"sync/atomic"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/node-agent/host"
	"kaiso.dev/kaiso/node-agent/meter"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// service is what all of the node's calls share.
type service struct {
	kaisov1.UnimplementedKeyValueServiceServer
	kaisov1.UnimplementedRouteServiceServer
	shards    *host.Host
	admission *admission.Guard
	turns     turns
	calls     meter.Meter
	tracer    *tracer // Nil unless traces are exported.
	pacer     pacer
	follower  atomic.Pointer[LoadFollower] // Or nil.
	// Clients of low priority have gates of their own, and narrower ones.
	gates, lowGates [readClasses]*gate
	stopping        context.Context
	// readers counts the streams' goroutines, which may outlive their handlers.
	readers sync.WaitGroup
}

func newService(stopping context.Context, shards *host.Host, bounds admission.Limits) *service {
	s := &service{shards: shards, admission: admission.NewGuard(bounds, newCodec()), turns: newTurns(), stopping: stopping}
	s.pacer.turn = make(chan struct{}, 1)
	for class, bounds := range readBounds {
		s.gates[class], s.lowGates[class] = newGate(bounds.perNode), newGate(bounds.perNode/4)
	}
	s.readers.Go(s.watchCalls)
	return s
}

// Calls is the meter of all clients' calls.
func (s *Server) Calls() *meter.Meter { return &s.service.calls }

func (s *service) gate(class readClass, client *admission.Client) *gate {
	if client.Priority == admission.Low {
		return s.lowGates[class]
	}
	return s.gates[class]
}
