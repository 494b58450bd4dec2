package etcdschema

import (
	"maps"
	"slices"
	"strings"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Principals is by name. It is a part of the assignment, so the version that a node reports covers its grants.
var Principals = newTable[*kaisov1.Principal](Assigned + "principals/")

// SortedPrincipals returns a snapshot's in order of name.
func SortedPrincipals(s Snapshot) []*kaisov1.Principal {
	return slices.SortedFunc(maps.Values(Principals.In(s)), func(a, b *kaisov1.Principal) int { return strings.Compare(a.Name, b.Name) })
}
