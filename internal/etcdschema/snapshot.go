package etcdschema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
)

// Snapshot holds records as they were at one revision. They are shared: clone one to change it.
type Snapshot struct {
	Revision int64
	Entries  map[string]Entry
}

// Entry is what lies under one key.
type Entry struct {
	Record            proto.Message
	Unreadable        error
	Created, Modified int64 // Revisions.
}

// List reads a key, or all keys under a prefix that ends in a slash.
func List(ctx context.Context, client *clientv3.Client, path string) (Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	response, err := client.Get(ctx, path, scope(path)...)
	if err != nil {
		return Snapshot{}, fmt.Errorf("read from etcd at %s: %w", strings.Join(client.Endpoints(), ","), err)
	}
	snapshot := Snapshot{response.Header.Revision, map[string]Entry{}}
	for _, pair := range response.Kvs {
		snapshot.set(pair)
	}
	return snapshot, nil
}

func scope(path string) []clientv3.OpOption {
	if strings.HasSuffix(path, "/") {
		return []clientv3.OpOption{clientv3.WithPrefix()}
	}
	return nil
}

func (s Snapshot) set(pair *mvccpb.KeyValue) {
	record, err := decode(string(pair.Key), pair.Value)
	s.Entries[string(pair.Key)] = Entry{record, err, pair.CreateRevision, pair.ModRevision}
}

// Unreadable lists the faults of the records whose keys are chosen, in a fixed order.
func (s Snapshot) Unreadable(chosen func(key string) bool) (errs []error) {
	for key, entry := range s.Entries {
		if entry.Unreadable != nil && chosen(key) {
			errs = append(errs, entry.Unreadable)
		}
	}
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errs
}

// In returns the key's record, which is nil when it is absent or unreadable.
func (k Key[M]) In(s Snapshot) M {
	record, _ := s.Entries[string(k)].Record.(M)
	return record
}

// In returns the table's readable records by name.
func (t Table[M]) In(s Snapshot) map[string]M {
	records := map[string]M{}
	for key, entry := range s.Entries {
		if name, inTable := strings.CutPrefix(key, string(t)); inTable && entry.Record != nil {
			records[name] = entry.Record.(M)
		}
	}
	return records
}
