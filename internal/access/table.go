package access

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The levels. Each includes those before it.
const (
	None  = kaisov1.AccessLevel_ACCESS_LEVEL_UNSPECIFIED
	Read  = kaisov1.AccessLevel_ACCESS_LEVEL_READ
	Write = kaisov1.AccessLevel_ACCESS_LEVEL_WRITE
	Admin = kaisov1.AccessLevel_ACCESS_LEVEL_ADMIN
)

// Cluster stands in for a keyspace's ID in a grant on the cluster and all of its keyspaces.
const Cluster uint64 = 0

// A principal's name begins with one of these.
const (
	TokenKind = "token:"
	CertKind  = "cert:"
)

// Word is a level as people write it.
func Word(level kaisov1.AccessLevel) string {
	if level == None {
		return "none"
	}
	return strings.ToLower(strings.TrimPrefix(level.String(), "ACCESS_LEVEL_"))
}

// CheckPrincipal refuses what is no principal's name.
func CheckPrincipal(principal string) error {
	kind, name, _ := strings.Cut(principal, ":")
	switch {
	case signin.Redact(principal) != principal:
		return errors.New("a token was given in place of its name: `kaiso access list` shows the names")
	case kind+":" != TokenKind && kind+":" != CertKind:
		return fmt.Errorf("%.70q is not a principal: write token:NAME, or cert:NAME for a client certificate's common name", principal)
	}
	return certs.CheckName(name)
}

// Grants holds a principal's levels by keyspace ID. It is read-only.
type Grants map[uint64]kaisov1.AccessLevel

var allGrants = Grants{Cluster: Admin}

// Allow tells whether the grants reach a level in a keyspace, or in the Cluster.
func (g Grants) Allow(keyspaceID uint64, level kaisov1.AccessLevel) bool {
	return g[keyspaceID] >= level || g[Cluster] >= level
}

func (g Grants) allowSomewhere(level kaisov1.AccessLevel) bool {
	for _, held := range g {
		if held >= level {
			return true
		}
	}
	return false
}

// Table is a cluster's principals at one moment. It is read-only.
type Table struct {
	tokens map[[sha256.Size]byte]*kaisov1.Principal
	certs  map[string]*kaisov1.Principal // By common name.
}

// NewTable keeps the records, which must not change.
func NewTable(principals []*kaisov1.Principal) *Table {
	t := &Table{map[[sha256.Size]byte]*kaisov1.Principal{}, map[string]*kaisov1.Principal{}}
	for _, principal := range principals {
		if name, isCert := strings.CutPrefix(principal.Name, CertKind); isCert {
			t.certs[name] = principal
		} else if len(principal.TokenSha256) == sha256.Size {
			t.tokens[[sha256.Size]byte(principal.TokenSha256)] = principal
		}
	}
	return t
}
