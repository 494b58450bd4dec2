package api

import (
	"context"
	"sync"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/node-agent/host"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// service is what all of the node's calls share.
type service struct {
	kaisov1.UnimplementedKeyValueServiceServer
	kaisov1.UnimplementedRouteServiceServer
	shards    *host.Host
	admission *admission.Guard
	gates     [readClasses]*gate
	stopping  context.Context
	// readers counts the streams' goroutines, which may outlive their handlers.
	readers sync.WaitGroup
}

func newService(stopping context.Context, shards *host.Host, bounds admission.Limits) *service {
	s := &service{shards: shards, admission: admission.NewGuard(bounds, newCodec()), stopping: stopping}
	for class, bounds := range readBounds {
		s.gates[class] = newGate(bounds.perNode)
	}
	return s
}
