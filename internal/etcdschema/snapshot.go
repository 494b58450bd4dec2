package etcdschema

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
)

// listPage keeps each answer of a listing small, however many shards there are.
const listPage = 10_000

// Snapshot holds records as they were at one revision. They are shared: clone one to change it.
type Snapshot struct {
	Revision int64
	// folders are by the part of a key up to its last slash. Snapshots share those that have not changed.
	folders map[string]*folder
}

type folder struct {
	entries    map[string]Entry // By key.
	unreadable int
}

// Entry is what lies under one key.
type Entry struct {
	Record            proto.Message
	Unreadable        error
	Created, Modified int64 // Revisions.
}

func folderOf(key string) string { return key[:strings.LastIndex(key, "/")+1] }

// draft is a snapshot in the making. It copies each folder that it changes, once.
type draft struct {
	Snapshot
	own map[string]bool
}

func (s Snapshot) edit() *draft {
	d := &draft{Snapshot{s.Revision, make(map[string]*folder, len(s.folders))}, map[string]bool{}}
	maps.Copy(d.folders, s.folders)
	return d
}

// remove returns the key's folder, which is then the draft's own.
func (d *draft) remove(key string) *folder {
	path := folderOf(key)
	f := d.folders[path]
	if f == nil {
		f = &folder{entries: map[string]Entry{}}
	} else if !d.own[path] {
		f = &folder{maps.Clone(f.entries), f.unreadable}
	}
	d.folders[path], d.own[path] = f, true
	if f.entries[key].Unreadable != nil {
		f.unreadable--
	}
	if delete(f.entries, key); len(f.entries) == 0 {
		delete(d.folders, path)
	}
	return f
}

func (d *draft) set(pair *mvccpb.KeyValue) {
	key := string(pair.Key)
	record, err := decode(key, pair.Value)
	f := d.remove(key)
	d.folders[folderOf(key)], f.entries[key] = f, Entry{record, err, pair.CreateRevision, pair.ModRevision}
	if err != nil {
		f.unreadable++
	}
}

// List reads a key, or all keys under a prefix that ends in a slash.
func List(ctx context.Context, client *clientv3.Client, path string) (Snapshot, error) {
	d := Snapshot{}.edit()
	for from := path; ; {
		callCtx, cancel := context.WithTimeout(ctx, CallTimeout)
		response, err := client.Get(callCtx, from, append(scope(path), clientv3.WithLimit(listPage), clientv3.WithRev(d.Revision))...)
		cancel()
		if err != nil {
			return Snapshot{}, fmt.Errorf("read from etcd at %s: %w", strings.Join(client.Endpoints(), ","), err)
		}
		if d.Revision == 0 {
			d.Revision = response.Header.Revision
		}
		for _, pair := range response.Kvs {
			d.set(pair)
			from = string(pair.Key) + "\x00"
		}
		if !response.More {
			return d.Snapshot, nil
		}
	}
}

func scope(path string) []clientv3.OpOption {
	if strings.HasSuffix(path, "/") {
		return []clientv3.OpOption{clientv3.WithRange(clientv3.GetPrefixRangeEnd(path))}
	}
	return nil
}

// Entry returns what lies under a key, which is zero when nothing does.
func (s Snapshot) Entry(key string) Entry {
	if f := s.folders[folderOf(key)]; f != nil {
		return f.entries[key]
	}
	return Entry{}
}

// Under yields the entries whose keys have a prefix that ends in a slash, in no order.
func (s Snapshot) Under(prefix string) iter.Seq2[string, Entry] {
	return func(yield func(string, Entry) bool) {
		for path, f := range s.folders {
			if !strings.HasPrefix(path, prefix) {
				continue
			}
			for key, entry := range f.entries {
				if !yield(key, entry) {
					return
				}
			}
		}
	}
}

// Empty tells whether the snapshot has no entry.
func (s Snapshot) Empty() bool { return len(s.folders) == 0 }

// Unreadable lists the faults of the records whose keys are chosen, in a fixed order.
func (s Snapshot) Unreadable(chosen func(key string) bool) (errs []error) {
	for _, f := range s.folders {
		if f.unreadable == 0 {
			continue
		}
		for key, entry := range f.entries {
			if entry.Unreadable != nil && chosen(key) {
				errs = append(errs, entry.Unreadable)
			}
		}
	}
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	return errs
}

// In returns the key's record, which is nil when it is absent or unreadable.
func (k Key[M]) In(s Snapshot) M {
	record, _ := s.Entry(string(k)).Record.(M)
	return record
}

// In returns the table's readable records by name.
func (t Table[M]) In(s Snapshot) map[string]M {
	records := map[string]M{}
	for key, entry := range s.Under(string(t)) {
		if entry.Record != nil {
			records[key[len(t):]] = entry.Record.(M)
		}
	}
	return records
}

// ByID returns the readable records that lie directly in the table, by a number that each holds.
func (t Table[M]) ByID(s Snapshot, id func(M) uint64) map[uint64]M {
	var entries map[string]Entry
	if f := s.folders[string(t)]; f != nil {
		entries = f.entries
	}
	records := make(map[uint64]M, len(entries))
	for _, entry := range entries {
		if record, readable := entry.Record.(M); readable {
			records[id(record)] = record
		}
	}
	return records
}

// Unchanged tells at once that two snapshots of one mirror hold the same records directly in the table.
// It may miss that they do.
func (t Table[M]) Unchanged(a, b Snapshot) bool { return a.folders[string(t)] == b.folders[string(t)] }
