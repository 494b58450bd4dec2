package plan

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// interimMark follows a keyspace's name while it is restored from a backup. No document's name has a dot.
	interimMark = ".restoring-"
	// versionsPerMs is as for a bulk load. So no version that the original gave after its backup fits a key by chance.
	versionsPerMs = 1000
)

func interimName(name string, id uint64) string { return fmt.Sprint(name, interimMark, id) }

func beingRestored(record *kaisov1.KeyspaceRecord) bool {
	return strings.Contains(record.Keyspace.GetName(), interimMark)
}

func nameTaken(name string) error {
	return fmt.Errorf("keyspace %s exists, and a restore never overwrites one: give another name with --keyspace, "+
		"and then use `kaiso keyspace swap` if it should take this one's place", name)
}

// BeginRestore creates a keyspace under an interim name, in place of any that an earlier restore has left.
func BeginRestore(c Cluster, request *kaisov1.BeginRestoreRequest) (Changes, *kaisov1.KeyspaceRecord, error) {
	name := request.Document.Name
	if c.Keyspace(name) != nil {
		return Changes{}, nil, nameTaken(name)
	}
	if request.LastVersion > chunk.MaxVersion {
		return Changes{}, nil, fmt.Errorf("last_version is %d: give one below 2^62", request.LastVersion)
	}
	changes, _, err := Admit(c, []*kaisov1.Resource{resource.OfKeyspace(request.Document)})
	if err != nil {
		return Changes{}, nil, err
	}
	interim := changes.Keyspaces[0]
	interim.Keyspace.Name = interimName(name, interim.Id)
	interim.FirstVersion = max(request.LastVersion, uint64(c.Now.UnixMilli())*versionsPerMs)
	for _, record := range c.keptKeyspaces() {
		if record.Keyspace.GetName() == interimName(name, record.Id) {
			changes.Keyspaces = append(changes.Keyspaces, tombstone(record))
		}
	}
	return changes, interim, nil
}

// FinishRestore gives a keyspace of BeginRestore its name and its document.
func FinishRestore(c Cluster, request *kaisov1.FinishRestoreRequest) (Changes, error) {
	stored, wanted := c.Keyspaces[request.KeyspaceId], resource.WithDefaults(request.Document)
	switch holder := c.Keyspace(wanted.Name); {
	case stored == nil:
		return Changes{}, noSuchKeyspace(request.KeyspaceId)
	case holder == stored:
		return Changes{}, nil
	case holder != nil:
		return Changes{}, nameTaken(wanted.Name)
	case deleted(stored) || stored.Keyspace.Name != interimName(wanted.Name, stored.Id):
		return Changes{}, fmt.Errorf("the keyspace with the ID %d was deleted, or replaced by another restore: restore it again", stored.Id)
	}
	record := proto.CloneOf(stored)
	// It began with the backup's shards, which the document need not name.
	record.Keyspace.InitialSplits, record.Keyspace.InitialShards = wanted.InitialSplits, wanted.InitialShards
	if err := resource.CheckChange(record.Keyspace, wanted); err != nil {
		return Changes{}, err
	}
	record.Keyspace = wanted
	return Changes{Keyspaces: []*kaisov1.KeyspaceRecord{record}}, nil
}
