// Package control links an agent to its cluster through etcd: it registers the node,
// publishes its reports, and puts the controller's decisions in force. Nothing that
// serves keys waits for it.
package control

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/features"
	"kaiso.dev/kaiso/node-agent/meter"
	"kaiso.dev/kaiso/node-agent/store"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Shards is the part of an agent that hosts shards. Its methods may run at the same time.
type Shards interface {
	// Assign puts an assignment in force, which it must not change. It is called once the node has
	// joined the cluster, then when more than the version has changed, and again after an error.
	Assign(*kaisov1.Assignment) error
	Report() []*kaisov1.ShardReport
	// LastIDs returns the greatest that the node knows of, so that a restored etcd does not give them again.
	LastIDs() (keyspaceID, shardID uint64)
	// Sickness says why the node should lead no shard. It is empty while the node is healthy.
	Sickness() string
	// Changed returns the one channel, with room for one signal, which says that an epoch,
	// a leader or the sickness has changed.
	Changed() <-chan struct{}
}

// ErrExcluded means that the node was removed, or that the agent is too old for the cluster.
var ErrExcluded = errors.New("this agent cannot be in the cluster")

// Options describe the node.
type Options struct {
	EtcdEndpoints []string
	Keyring       *certs.Keyring
	// SetPrincipals, unless nil, puts the cluster's grants in force. It is called before each assignment.
	SetPrincipals func([]*kaisov1.Principal) error
	// Endpoint is the host and port at which others reach the agent.
	Endpoint   string
	Name, Zone string
	Labels     map[string]string
	Storage    *store.Node
	Shards     Shards
	Log        *slog.Logger
	// Calls may be nil, for a node that serves none.
	Calls *meter.Meter
}

type link struct {
	Options
	client *clientv3.Client
	nodeID string
	// news asks for a report ahead of its time.
	news chan struct{}

	// leave ends the link with the reason why the node cannot be in the cluster.
	leave context.CancelCauseFunc
	// inForce belongs to the goroutine that follows the assignment.
	inForce *kaisov1.Assignment

	joinMu    sync.Mutex
	clusterID string

	mu                sync.Mutex
	assignmentVersion uint64
	clusterNodes      int
	profileResult     *kaisov1.ProfileResult
	problems          map[string]string // By the path of the refused record.
	renewed           chan struct{}     // Closed and replaced at each new lease.
}

// Run keeps the link up until ctx ends, however long etcd is away, and then returns nil.
// It returns an ErrExcluded as soon as it learns of one, and the agent should then stop.
// It uses Storage and Shards until it returns, and waits for a measurement under way.
func Run(ctx context.Context, options Options) error {
	identity, err := options.Storage.Identity()
	if err != nil {
		return fmt.Errorf("read the node's identity: %w", err)
	}
	client, err := etcdschema.Connect(options.EtcdEndpoints, etcdschema.Secured(options.Keyring))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	l := &link{
		Options: options, client: client, nodeID: identity.NodeID, clusterID: identity.ClusterID,
		news: make(chan struct{}, 1), problems: map[string]string{}, renewed: make(chan struct{}), leave: leave,
	}
	var followers sync.WaitGroup
	followers.Go(func() { l.follow(ctx, etcdschema.Assigned, l.applyAssigned) })
	followers.Go(func() { obey(ctx, l, etcdschema.Schemes.Key(l.nodeID), l.applyScheme) })
	followers.Go(func() { obey(ctx, l, etcdschema.ProfileOrders.Key(l.nodeID), l.runProfile) })
	etcdschema.KeepLeased(ctx, client, l.Log, l.stayRegistered)
	followers.Wait()
	if cause := context.Cause(ctx); errors.Is(cause, ErrExcluded) {
		return cause
	}
	return nil
}

// applyAssigned takes the grants first, so that a node never reports a version whose revocations are not in force.
func (l *link) applyAssigned(s etcdschema.Snapshot) (err error) {
	cluster := etcdschema.Cluster.In(s)
	if l.SetPrincipals != nil && cluster != nil && !l.joinedOther(cluster.ClusterId) {
		err = l.SetPrincipals(etcdschema.SortedPrincipals(s))
	}
	return errors.Join(err, l.applyAssignment(s))
}

// admit joins the cluster, or ends the link if the node has no place in it. plan may be nil.
func (l *link) admit(cluster *kaisov1.ClusterRecord, plan *kaisov1.NodePlan) error {
	var err error
	switch {
	case l.joinedOther(cluster.GetClusterId()):
	case plan.GetRemoved():
		err = fmt.Errorf("%w: its node, %s, was removed for good: empty all of its tiers to join as a new node", ErrExcluded, l.nodeID)
	case cluster.GetFeatureLevel() > features.Supported:
		err = fmt.Errorf("%w: that is at feature level %d, and this release supports up to %d: run a newer kaiso-agent",
			ErrExcluded, cluster.GetFeatureLevel(), features.Supported)
	}
	if err != nil {
		l.leave(err)
		return err
	}
	return l.join(cluster.GetClusterId())
}

func (l *link) joinedOther(clusterID string) bool {
	l.joinMu.Lock()
	defer l.joinMu.Unlock()
	return l.clusterID != "" && l.clusterID != clusterID
}

// join binds blank devices to a cluster for good, and refuses any other cluster after that.
func (l *link) join(clusterID string) error {
	l.joinMu.Lock()
	defer l.joinMu.Unlock()
	if l.clusterID == "" {
		if err := l.Storage.JoinCluster(clusterID); err != nil {
			return fmt.Errorf("join cluster %s: %w", clusterID, err)
		}
		l.clusterID = clusterID
	}
	if l.clusterID != clusterID {
		return fmt.Errorf("the tiers belong to cluster %s, but etcd holds cluster %s: "+
			"set etcd.endpoints to their own cluster's etcd, restore its data, or run `kaiso recover etcd`", l.clusterID, clusterID)
	}
	return nil
}
