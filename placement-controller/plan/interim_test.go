package plan

import (
	"strings"
	"testing"
	"time"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

func TestARestoreTakesOnlyAFreeNameAndOnlyOnce(t *testing.T) {
	c, document := newCluster(newNode("a")), &kaisov1.Keyspace{Name: "orders"}
	c.Now = time.UnixMilli(5)
	begin := func(name string, lastVersion uint64) *kaisov1.KeyspaceRecord {
		changes, interim, err := BeginRestore(c, &kaisov1.BeginRestoreRequest{Document: &kaisov1.Keyspace{Name: name}, LastVersion: lastVersion})
		if err != nil {
			t.Fatal(err)
		}
		c.commit(changes)
		return interim
	}
	finish := func(id uint64, document *kaisov1.Keyspace, refusal string) {
		t.Helper()
		changes, err := FinishRestore(c, &kaisov1.FinishRestoreRequest{KeyspaceId: id, Document: document})
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Fatalf("got %v, want %q", err, refusal)
		}
		c.commit(changes)
	}

	first, other, second := begin("orders", 7), begin("orders-2", 0), begin("orders", 9000)
	if !c.Keyspaces[first.Id].Purged || c.Keyspaces[other.Id].Purged || c.Keyspace("orders") != nil {
		t.Fatalf("after two beginnings, the keyspaces are %v", c.Keyspaces)
	}
	if first.FirstVersion != 5000 || second.FirstVersion != 9000 {
		t.Errorf("the versions start at %d and %d", first.FirstVersion, second.FirstVersion)
	}
	finish(first.Id, document, "restore it again")
	finish(other.Id, document, "restore it again")
	finish(second.Id, &kaisov1.Keyspace{Name: "orders", Partitioning: kaisov1.Partitioning_PARTITIONING_HASH}, "partitioning")
	finish(second.Id, document, "")
	finish(second.Id, document, "")
	if c.Keyspace("orders").GetId() != second.Id {
		t.Fatalf("the name belongs to %v", c.Keyspace("orders"))
	}
	if _, _, err := BeginRestore(c, &kaisov1.BeginRestoreRequest{Document: document}); err == nil {
		t.Error("a restore began over a keyspace")
	}
	// The half-made one would serve, and the next restore would purge the other.
	_, err := BeginSwap(c, &kaisov1.SwapKeyspacesRequest{FirstName: "orders", FirstId: second.Id, SecondId: other.Id})
	if err == nil || !strings.Contains(err.Error(), "is not whole") {
		t.Errorf("a swap with a keyspace that is being restored gave %v", err)
	}
	c.apply(t, keyspace("orders-2"))
	finish(other.Id, &kaisov1.Keyspace{Name: "orders-2"}, "never overwrites")
}
