package resource

import (
	"kaiso.dev/kaiso/internal/size"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// Smaller quotas than these are most likely a forgotten unit.
const minQuotaRate, minQuotaSize = size.KiB, size.MiB

var (
	noCalls    = fieldError{path: "spec.quota.callsPerSecond", problem: "must be at least 1: leave it out for no bound"}
	slowQuota  = fieldError{path: "spec.quota.bytesPerSecond", problem: "must be at least 1KiB: write it like 50MiB, or leave it out for no bound"}
	smallQuota = fieldError{path: "spec.quota.size", problem: "must be at least 1MiB: write it like 100GiB, or leave it out for no bound"}
)

type quotaSpec struct {
	CallsPerSecond *uint64     `yaml:"callsPerSecond"`
	BytesPerSecond *size.Bytes `yaml:"bytesPerSecond"`
	Size           *size.Bytes `yaml:"size"`
}

// convert refuses 0, which a record reads as no bound and a person may mean as no use.
func (spec quotaSpec) convert() (*kaisov1.Quota, *fieldError) {
	quota := &kaisov1.Quota{}
	switch {
	case setToZero(&quota.CallsPerSecond, spec.CallsPerSecond):
		return nil, new(noCalls)
	case setToZero(&quota.BytesPerSecond, (*uint64)(spec.BytesPerSecond)):
		return nil, new(slowQuota)
	case setToZero(&quota.StoredBytes, (*uint64)(spec.Size)):
		return nil, new(smallQuota)
	}
	return quota, nil
}

func validateQuota(quota *kaisov1.Quota) *fieldError {
	switch rate, stored := size.Bytes(quota.GetBytesPerSecond()), size.Bytes(quota.GetStoredBytes()); {
	case rate > 0 && rate < minQuotaRate:
		return new(slowQuota)
	case stored > 0 && stored < minQuotaSize:
		return new(smallQuota)
	}
	return nil
}
