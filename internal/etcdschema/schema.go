// Package etcdschema says which record lies under which key of etcd, and how to
// write and follow those records.
package etcdschema

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Root is the prefix of every key.
const Root = "/kaiso/"

// FormatVersion is the newest format that this program reads, and the one that it writes.
const FormatVersion = 1

const (
	decided  = Root + "decided/"
	reported = Root + "reported/"
	// Assigned is the prefix of the records from which agents assemble their assignment.
	// Every transaction that changes one also writes Cluster.
	Assigned = decided + "assignment/"
	// Tuned is the prefix of the records about schemes. Every transaction that writes one also writes SchemeControl.
	Tuned = decided + "tuning/"
)

// The elected controller writes these. Policies and rollouts are by name, the rest by ID.
var (
	Cluster        = newKey[*kaisov1.ClusterRecord](Assigned + "cluster")
	Keyspaces      = newTable[*kaisov1.KeyspaceRecord](Assigned + "keyspaces/")
	Shards         = newTable[*kaisov1.ShardPlan](Assigned + "shards/")
	NodePlans      = newTable[*kaisov1.NodePlan](Assigned + "nodes/")
	NodeConditions = newTable[*kaisov1.NodeCondition](decided + "conditions/")
	Policies       = newTable[*kaisov1.TierPolicy](decided + "policies/")
	SchemeControl  = newKey[*kaisov1.SchemeControl](Tuned + "control")
	Schemes        = newTable[*kaisov1.Scheme](Tuned + "schemes/")
	Histories      = newTable[*kaisov1.SchemeHistory](Tuned + "histories/")
	Rollouts       = newTable[*kaisov1.Rollout](Tuned + "rollouts/")
	ProfileOrders  = newTable[*kaisov1.ProfileOrder](decided + "profile-orders/")
)

// Each process writes these about itself. Candidates are by lease, the rest by node ID.
var (
	Candidates = newTable[*kaisov1.Candidate](reported + "candidates/")
	Nodes      = newTable[*kaisov1.NodeRecord](reported + "nodes/")
	Presences  = newTable[*kaisov1.Presence](reported + "presences/")
	Reports    = newTable[*kaisov1.NodeReport](reported + "reports/")
	// Replicas holds a table for each node, by shard ID.
	Replicas = newTable[*kaisov1.ShardReport](reported + "replicas/")
)

// IsDecision tells whether a key is one that only the elected controller writes.
func IsDecision(key string) bool { return strings.HasPrefix(key, decided) }

// Key is the place of one record.
type Key[M proto.Message] string

// Table is a prefix with one record under each name.
type Table[M proto.Message] string

// kinds holds a nil message of each key's and each table's type.
var kinds = map[string]proto.Message{}

func newKey[M proto.Message](path string) Key[M] {
	kinds[path] = *new(M)
	return Key[M](path)
}

func newTable[M proto.Message](prefix string) Table[M] { return Table[M](newKey[M](prefix)) }

// Key returns the place of the record with a name, which holds no slash.
func (t Table[M]) Key(name string) Key[M] { return Key[M](string(t) + name) }

// ID returns the place of the record with a number for its name.
func (t Table[M]) ID(id uint64) Key[M] { return t.Key(strconv.FormatUint(id, 10)) }

// Of returns a node's part of a table that has one for each.
func (t Table[M]) Of(nodeID string) Table[M] { return t + Table[M](nodeID+"/") }

// Delete returns the operation that removes all of the table's records.
func (t Table[M]) Delete() clientv3.Op { return clientv3.OpDelete(string(t), clientv3.WithPrefix()) }

// Put returns the operation that stores a record. Its strings must be UTF-8.
func (k Key[M]) Put(record M, options ...clientv3.OpOption) clientv3.Op {
	stored := &kaisov1.StoredRecord{FormatVersion: FormatVersion, Body: marshal(record)}
	return clientv3.OpPut(string(k), string(marshal(stored)), options...)
}

// Delete returns the operation that removes a record.
func (k Key[M]) Delete() clientv3.Op { return clientv3.OpDelete(string(k)) }

func marshal(record proto.Message) []byte {
	encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(record)
	if err != nil {
		panic(fmt.Sprintf("encode a %T: %v", record, err))
	}
	return encoded
}

// decode returns neither a record nor an error for a key that only a later release knows.
func decode(key string, value []byte) (proto.Message, error) {
	kind, known := kinds[key]
	for end := len(key); !known; kind, known = kinds[key[:end+1]] {
		if end = strings.LastIndex(key[:end], "/"); end < 0 {
			return nil, nil
		}
	}
	var stored kaisov1.StoredRecord
	err := proto.Unmarshal(value, &stored)
	if err == nil && stored.GetFormatVersion() > FormatVersion {
		return nil, fmt.Errorf("the record %q in etcd has format %d, and this program reads up to %d: upgrade it",
			key, stored.GetFormatVersion(), FormatVersion)
	}
	record := kind.ProtoReflect().New().Interface()
	if err != nil || stored.GetFormatVersion() == 0 || proto.Unmarshal(stored.GetBody(), record) != nil {
		return nil, fmt.Errorf("the record %q in etcd is damaged: restore it from a snapshot of etcd", key)
	}
	return record, nil
}

// Principals is by name. It is a part of the assignment, so the version that a node reports covers its grants.
var Principals = newTable[*kaisov1.Principal](Assigned + "principals/")

// SortedPrincipals returns a snapshot's in order of name.
func SortedPrincipals(s Snapshot) []*kaisov1.Principal {
	return slices.SortedFunc(maps.Values(Principals.In(s)), func(a, b *kaisov1.Principal) int { return strings.Compare(a.Name, b.Name) })
}
