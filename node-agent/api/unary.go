package api

import (
	"context"

	"google.golang.org/grpc/status"

	"kaiso.dev/kaiso/internal/admission"
	"kaiso.dev/kaiso/internal/apierror"
	"kaiso.dev/kaiso/node-agent/shard"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func (s *service) GetRoutes(_ context.Context, request *kaisov1.GetRoutesRequest) (*kaisov1.GetRoutesResponse, error) {
	response, refusal := s.shards.Routes(request.Keyspace)
	if refusal != nil {
		return nil, apierror.ToStatus(refusal)
	}
	return response, nil
}

func (s *service) Get(ctx context.Context, request *kaisov1.GetRequest) (*kaisov1.GetResponse, error) {
	reply, err := unwrap(s.get(ctx, request))
	return reply.GetGet(), err
}

func (s *service) MultiGet(ctx context.Context, request *kaisov1.MultiGetRequest) (*kaisov1.MultiGetResponse, error) {
	reply, err := s.unaryRead(ctx, &kaisov1.Call{Request: &kaisov1.Call_MultiGet{MultiGet: request}})
	return reply.GetMultiGet(), err
}

func (s *service) Scan(ctx context.Context, request *kaisov1.ScanRequest) (*kaisov1.ScanResponse, error) {
	reply, err := s.unaryRead(ctx, &kaisov1.Call{Request: &kaisov1.Call_Scan{Scan: request}})
	return reply.GetScan(), err
}

func (s *service) Put(ctx context.Context, request *kaisov1.PutRequest) (*kaisov1.PutResponse, error) {
	reply, err := s.unaryWrite(ctx, &kaisov1.Call{Request: &kaisov1.Call_Put{Put: request}})
	return reply.GetPut(), err
}

func (s *service) Delete(ctx context.Context, request *kaisov1.DeleteRequest) (*kaisov1.DeleteResponse, error) {
	reply, err := s.unaryWrite(ctx, &kaisov1.Call{Request: &kaisov1.Call_Delete{Delete: request}})
	return reply.GetDelete(), err
}

func (s *service) Increment(ctx context.Context, request *kaisov1.IncrementRequest) (*kaisov1.IncrementResponse, error) {
	reply, err := s.unaryWrite(ctx, &kaisov1.Call{Request: &kaisov1.Call_Increment{Increment: request}})
	return reply.GetIncrement(), err
}

func (s *service) Touch(ctx context.Context, request *kaisov1.TouchRequest) (*kaisov1.TouchResponse, error) {
	reply, err := s.unaryWrite(ctx, &kaisov1.Call{Request: &kaisov1.Call_Touch{Touch: request}})
	return reply.GetTouch(), err
}

func (s *service) Batch(ctx context.Context, request *kaisov1.BatchRequest) (*kaisov1.BatchResponse, error) {
	reply, err := s.unaryWrite(ctx, &kaisov1.Call{Request: &kaisov1.Call_Batch{Batch: request}})
	return reply.GetBatch(), err
}

func (s *service) DeleteRange(ctx context.Context, request *kaisov1.DeleteRangeRequest) (*kaisov1.DeleteRangeResponse, error) {
	reply, err := s.unaryWrite(ctx, &kaisov1.Call{Request: &kaisov1.Call_DeleteRange{DeleteRange: request}})
	return reply.GetDeleteRange(), err
}

func (s *service) unaryRead(ctx context.Context, call *kaisov1.Call) (*kaisov1.Reply, error) {
	client := admission.ClientOf(ctx)
	r, refusal := s.planRead(call, client.Priority)
	if refusal != nil {
		return unwrap(shard.Failure(refusal))
	}
	bytes := weighCall(call)
	if !client.Reads.Take(bytes, r.class.priority(client)) {
		return unwrap(shard.Failure(readsFull(client.Reads)))
	}
	defer client.Reads.Give(bytes)
	return unwrap(s.read(ctx, r))
}

func (s *service) unaryWrite(ctx context.Context, call *kaisov1.Call) (*kaisov1.Reply, error) {
	deadline, _ := ctx.Deadline()
	done := make(chan *kaisov1.Reply, 1)
	if rest := s.write(call, term{deadline: deadline}, admission.ClientOf(ctx).Priority, tracedIn(ctx), func(reply *kaisov1.Reply) { done <- reply }); rest != nil {
		rest(ctx)
	}
	select {
	case reply := <-done:
		return unwrap(reply)
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

func unwrap(reply *kaisov1.Reply) (*kaisov1.Reply, error) {
	if e := reply.GetError(); e != nil {
		return nil, apierror.ToStatus(e)
	}
	return reply, nil
}
