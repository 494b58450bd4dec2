package resource

import (
	"fmt"
	"strings"
	"testing"
)

func TestQuotas(t *testing.T) {
	for spec, want := range map[string]string{
		"{callsPerSecond: 5000, bytesPerSecond: 1Mi, size: 2GB}": "5000 1048576 2000000000 true",
		"{size: 1MiB}":           "0 0 1048576 true",
		"{}":                     "0 0 0 false",
		"{callsPerSecond: 0}":    "spec.quota.callsPerSecond: must be at least 1",
		"{callsPerSecond: -1}":   "spec.quota.callsPerSecond",
		"{bytesPerSecond: 0}":    "spec.quota.bytesPerSecond: must be at least 1KiB",
		"{bytesPerSecond: 50}":   "spec.quota.bytesPerSecond: must be at least 1KiB",
		"{bytesPerSecond: 5M/s}": "is not a size",
		"{size: 0}":              "spec.quota.size: must be at least 1MiB",
		"{size: 100}":            "spec.quota.size: must be at least 1MiB",
		"{calls: 5}":             "callsPerSecond",
	} {
		resources, err := Read("f", strings.NewReader("apiVersion: kaiso.dev/v1alpha1\nkind: Keyspace\nmetadata: {name: a}\nspec: {quota: "+spec+"}"))
		got := fmt.Sprint(err)
		if err == nil {
			quota := resources[0].GetKeyspace().Quota
			got = fmt.Sprint(quota.GetCallsPerSecond(), quota.GetBytesPerSecond(), quota.GetStoredBytes(), quota != nil)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", spec, got, want)
		}
	}
}
