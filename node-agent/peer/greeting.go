package peer

import (
	"context"
	"net"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// The metadata of every stream, which peer.proto describes.
const (
	versionKey     = "kaiso-version"
	clusterKey     = "kaiso-cluster"
	toKey          = "kaiso-to"
	nodeKey        = "kaiso-node"
	endpointKey    = "kaiso-endpoint"
	incarnationKey = "kaiso-incarnation"

	version       = "1"
	maxValueBytes = 300
)

// greeting is what the sender of a stream says of itself.
type greeting struct {
	nodeID, endpoint, incarnation string
}

func (n *Network) greet(ctx context.Context, to string) context.Context {
	return metadata.NewOutgoingContext(ctx, metadata.Pairs(
		versionKey, version, clusterKey, n.options.ClusterID(), toKey, to,
		nodeKey, n.options.NodeID, endpointKey, n.options.Endpoint, incarnationKey, n.incarnation))
}

func (n *Network) checkGreeting(ctx context.Context) (*greeting, error) {
	values := map[string]string{}
	for _, key := range []string{versionKey, clusterKey, toKey, nodeKey, endpointKey, incarnationKey} {
		found := metadata.ValueFromIncomingContext(ctx, key)
		if len(found) != 1 || len(found[0]) > maxValueBytes {
			return nil, status.Errorf(codes.InvalidArgument,
				"only agents call this service: it needs one %s of at most %d bytes in the metadata", key, maxValueBytes)
		}
		if values[key] = found[0]; values[versionKey] != version {
			return nil, status.Errorf(codes.FailedPrecondition,
				"the stream is of version %q, and this agent knows only %s: upgrade it", values[versionKey], version)
		}
	}
	g := &greeting{values[nodeKey], values[endpointKey], values[incarnationKey]}
	if cluster := n.options.ClusterID(); values[clusterKey] != cluster {
		return nil, status.Errorf(codes.FailedPrecondition,
			"the agent at this address is of cluster %q, not %q: check the advertised addresses", cluster, values[clusterKey])
	}
	if values[toKey] != n.options.NodeID {
		return nil, status.Errorf(codes.FailedPrecondition,
			"the agent at this address is node %q, not %q: check the advertised addresses", n.options.NodeID, values[toKey])
	}
	if _, _, err := net.SplitHostPort(g.endpoint); err != nil || g.nodeID == "" {
		return nil, status.Errorf(codes.InvalidArgument, "the sender must give its node ID and HOST:PORT, not %q and %q", g.nodeID, g.endpoint)
	}
	return g, nil
}
