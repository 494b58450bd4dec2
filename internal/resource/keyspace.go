package resource

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/routing"
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	maxDelimiterBytes = 16
	maxTTL            = 100 * 365 * 24 * time.Hour
	// These two keep the founding of a keyspace within one transaction of etcd.
	maxInitialShards     = 1024
	maxInitialSplitBytes = 128 * size.KiB
	minSplitBytes        = 64 * size.KiB
)

const (
	useReplicas = "use 1, 3 or 5, since an even count survives no more failures than the odd one below it"
	smallSplit  = "must be at least 64KiB: write it like 512MiB"
)

// WithDefaults returns a copy in the stored form, in which keyspaces that mean the same are equal.
func WithDefaults(keyspace *kaisov1.Keyspace) *kaisov1.Keyspace {
	keyspace = proto.CloneOf(keyspace)
	keyspace.Replicas = cmp.Or(keyspace.Replicas, 1)
	keyspace.Engine = cmp.Or(keyspace.Engine, "lsm")
	keyspace.Partitioning = cmp.Or(keyspace.Partitioning, kaisov1.Partitioning_PARTITIONING_RANGE)
	if proto.Size(keyspace.Groups) == 0 {
		keyspace.Groups = nil
	}
	if proto.Size(keyspace.DefaultTtl) == 0 {
		keyspace.DefaultTtl = nil
	}
	if proto.Size(keyspace.Split) == 0 {
		keyspace.Split = nil
	}
	if proto.Size(keyspace.Quota) == 0 {
		keyspace.Quota = nil
	}
	return keyspace
}

func validateKeyspace(keyspace *kaisov1.Keyspace) *fieldError {
	if err := validateMetadata(keyspace.Name, keyspace.Labels); err != nil {
		return err
	}
	ttl := keyspace.DefaultTtl.AsDuration()
	switch {
	case !slices.Contains([]uint32{1, 3, 5}, keyspace.Replicas):
		return invalid("spec.replicas", "found %d: %s", keyspace.Replicas, useReplicas)
	case keyspace.Engine != "lsm" && keyspace.Engine != "vlog":
		return invalid("spec.engine", "this release has no engine %.64q: use lsm or vlog", keyspace.Engine)
	case keyspace.Partitioning != kaisov1.Partitioning_PARTITIONING_RANGE && keyspace.Partitioning != kaisov1.Partitioning_PARTITIONING_HASH:
		return invalid("spec.partitioning", "found %d: use range or hash", keyspace.Partitioning)
	case keyspace.Split.GetBytes() > 0 && keyspace.Split.GetBytes() < uint64(minSplitBytes):
		return invalid("spec.split.size", "%s", smallSplit)
	case keyspace.DefaultTtl != nil && (ttl < time.Millisecond || ttl > maxTTL):
		return invalid("spec.defaultTTL", "found %s: use 1ms to 100 years, or leave it out for no expiry", ttl)
	}
	if err := cmp.Or(validateGroups(keyspace.Groups), validateQuota(keyspace.Quota)); err != nil {
		return err
	}
	return validateFirstShards(keyspace)
}

func validateFirstShards(keyspace *kaisov1.Keyspace) *fieldError {
	hashed := keyspace.Partitioning == kaisov1.Partitioning_PARTITIONING_HASH
	switch {
	case hashed && len(keyspace.InitialSplits) > 0:
		return invalid("spec.initialSplits", "hash partitioning does not split at keys: give a count in initialShards")
	case !hashed && keyspace.InitialShards > 0:
		return invalid("spec.initialShards", "range partitioning splits at keys: list them in initialSplits, or use partitioning: hash")
	case keyspace.InitialShards > maxInitialShards:
		return invalid("spec.initialShards", "found %d: give 1 to %d", keyspace.InitialShards, maxInitialShards)
	case len(keyspace.InitialSplits) >= maxInitialShards || len(slices.Concat(keyspace.InitialSplits...)) > int(maxInitialSplitBytes):
		return invalid("spec.initialSplits", "give at most %d keys, of %s in all", maxInitialShards-1, maxInitialSplitBytes)
	}
	for i, key := range keyspace.InitialSplits {
		path := fmt.Sprintf("spec.initialSplits[%d]", i)
		switch group := routing.Group(keyspace.Groups, key); {
		case len(key) == 0 || len(key) > limits.KeyBytes:
			return invalid(path, "a key has 1 to %d bytes", limits.KeyBytes)
		case len(group) < len(key):
			return invalid(path, "%.64q would cut a group: split at %.64q", key, group)
		case i > 0 && bytes.Compare(keyspace.InitialSplits[i-1], key) >= 0:
			return invalid(path, "%.64q is not after %.64q: list each key once, in the order of their bytes", key, keyspace.InitialSplits[i-1])
		}
	}
	return nil
}

func validateGroups(groups *kaisov1.GroupRule) *fieldError {
	delimited := len(groups.GetDelimiter()) > 0
	switch {
	case delimited != (groups.GetFields() > 0) || delimited && groups.GetPrefixBytes() > 0:
		return invalid("spec.groups", "give either delimiter and fields, or prefixBytes")
	case len(groups.GetDelimiter()) > maxDelimiterBytes:
		return invalid("spec.groups.delimiter", "is longer than %d bytes", maxDelimiterBytes)
	case max(groups.GetFields(), groups.GetPrefixBytes()) > limits.KeyBytes:
		return invalid("spec.groups", "no key is that long: the limit is %d bytes", limits.KeyBytes)
	}
	return nil
}

// CheckChange refuses a change to what is fixed at creation. Both are in the stored form.
func CheckChange(stored, wanted *kaisov1.Keyspace) error {
	var field string
	switch {
	case stored.Engine != wanted.Engine:
		field = "engine"
	case stored.Partitioning != wanted.Partitioning:
		field = "partitioning"
	case !proto.Equal(stored.Groups, wanted.Groups):
		field = "groups, which is " + describeGroups(stored.Groups) + ","
	case !slices.EqualFunc(stored.InitialSplits, wanted.InitialSplits, bytes.Equal):
		field = "initialSplits"
	case max(stored.InitialShards, 1) != max(wanted.InitialShards, 1):
		field = "initialShards"
	default:
		return nil
	}
	return fmt.Errorf("spec.%s is fixed at creation: keep it, or create another keyspace and copy the data", field)
}

func describeGroups(groups *kaisov1.GroupRule) string {
	switch {
	case groups.GetFields() > 0:
		return fmt.Sprintf("{delimiter: %q, fields: %d}", groups.Delimiter, groups.Fields)
	case groups.GetPrefixBytes() > 0:
		return fmt.Sprintf("{prefixBytes: %d}", groups.PrefixBytes)
	}
	return "unset"
}
