package plan

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// maxQuotaChanges keeps a round within one transaction.
const maxQuotaChanges = 100

// Quotas marks the keyspaces that hold more than their quota of stored bytes, and clears the others.
func Quotas(c Cluster) (changes Changes) {
	var v *survey
	for _, record := range byKey(c.Keyspaces) {
		var stored uint64
		limit := record.Keyspace.GetQuota().GetStoredBytes()
		if limit > 0 {
			if v == nil {
				v = newSurvey(c)
			}
			for _, s := range v.byKeyspace[record.Id] {
				stored += s.bytes
			}
		}
		if over := stored > limit; over != record.OverStoredQuota && len(changes.Keyspaces) < maxQuotaChanges {
			record = proto.CloneOf(record)
			record.OverStoredQuota = over
			changes.Keyspaces = append(changes.Keyspaces, record)
		}
	}
	return changes
}

func quotaProblems(keyspaces []*kaisov1.KeyspaceRecord) (problems []string) {
	for _, record := range keyspaces {
		if record.OverStoredQuota && !deleted(record) {
			problems = append(problems, fmt.Sprintf("keyspace %s holds more than its quota of %s, and takes only reads and deletes: "+
				"delete keys, or raise spec.quota.size", record.Keyspace.Name, size.Bytes(record.Keyspace.Quota.GetStoredBytes())))
		}
	}
	return problems
}
