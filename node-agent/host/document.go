package host

import (
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Document is the keyspace as it was applied. The caller must not change it.
func (k *Keyspace) Document() *kaisov1.Keyspace {
	for _, record := range k.table.assignment.GetRecords().GetKeyspaces() {
		if record.Id == k.Routes.Id {
			return record.Keyspace
		}
	}
	return &kaisov1.Keyspace{Name: k.Routes.Name} // That of an agent that serves alone.
}
