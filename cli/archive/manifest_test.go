package archive

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
)

var sampleBody = strings.ReplaceAll(`{"id": "20270103-020000-k3vq7a", "started": "2027-01-03T02:00:00Z", "finished": "2027-01-03T02:00:09Z",
"document": {"name": "orders", "replicas": 3, "groups": {"delimiter": "Lw==", "fields": 1}, "defaultTtl": "60s"},
"shards": [{"end": "bQ==", "lastVersion": "7", "index": "HASH", "keys": "2", "bytes": "9"}, {"index": "HASH"}]}`, "HASH", strings.Repeat("0a", 32))

func TestManifestsThatAreRefused(t *testing.T) {
	sample := seal([]byte(sampleBody))
	_, err := decodeManifest(sample)
	must(t, err)
	_, err = decodeManifest(bytes.Replace(sample, []byte(" 1 "), []byte(" 2 "), 1))
	wantError(t, err, "has format 2, and this kaiso reads up to 1")
	_, err = decodeManifest(make([]byte, mostFileBytes+1))
	wantError(t, err, "limit of 32 MiB")
	for _, c := range []struct{ old, changed, want string }{
		{`"end": "bQ==", `, ``, "each key once"},
		{`{"index"`, `{"end": "eg==", "index"`, "each key once"},
		{`"index": "0a`, `"index": "..`, "bad index"},
		{`"replicas": 3`, `"replicas": 2`, "spec.replicas"},
		{`"replicas": 3`, `"colour": 3`, "needs a newer kaiso"},
		{`"shards": [`, `"shards": [` + strings.Repeat("{},", mostCommas), "a million values"},
		{`k3vq7a`, `../../`, "lacks an ID"},
	} {
		_, err := decodeManifest(seal([]byte(strings.Replace(sampleBody, c.old, c.changed, 1))))
		wantError(t, err, c.want)
	}
}

// FuzzManifest tries each input as a file and, since few would pass the checksum, as what that covers.
func FuzzManifest(f *testing.F) {
	f.Add([]byte(sampleBody))
	f.Add(seal([]byte(sampleBody)))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, text := range [][]byte{input, seal(input)} {
			manifest, err := decodeManifest(text)
			if err != nil {
				continue
			}
			encoded, err := encodeManifest(manifest)
			must(t, err)
			if again, _ := decodeManifest(encoded); !proto.Equal(again, manifest) {
				t.Fatalf("%v came back as %v", manifest, again)
			}
			for _, shard := range manifest.Shards {
				if parseChunkName(shard.Index).String() != shard.Index || manifest.Document == nil {
					t.Fatalf("%v cannot be read", manifest)
				}
			}
		}
	})
}
