package archive

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	"kaiso.dev/kaiso/internal/chunk"
	"kaiso.dev/kaiso/internal/resource"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// A manifest's first line holds these two, and the SHA-256 of the rest. The version covers the chunks too.
const (
	magic         = "kaiso-backup"
	formatVersion = 1
)

// mostCommas bounds a manifest's memory, since three bytes of JSON can ask for a whole message.
const mostCommas = 1_000_000

func seal(body []byte) []byte {
	return fmt.Appendf(nil, "%s %d %x\n%s", magic, formatVersion, sha256.Sum256(body), body)
}

// encodeManifest returns only what decodeManifest takes.
func encodeManifest(manifest *kaisov1.BackupManifest) ([]byte, error) {
	body, err := protojson.MarshalOptions{Multiline: true}.Marshal(manifest)
	if err != nil {
		return nil, err
	}
	text := seal(append(body, '\n'))
	if _, err := decodeManifest(text); err != nil {
		return nil, fmt.Errorf("the new manifest %w", err)
	}
	return text, nil
}

// decodeManifest's errors read well after the file's name.
func decodeManifest(text []byte) (*kaisov1.BackupManifest, error) {
	if len(text) > mostFileBytes {
		return nil, fmt.Errorf("is larger than the limit of %d MiB", mostFileBytes>>20)
	}
	header, body, _ := bytes.Cut(text, []byte("\n"))
	if words := strings.SplitN(string(header), " ", 3); len(words) > 1 && words[0] == magic {
		if version, err := strconv.ParseUint(words[1], 10, 32); err == nil && version > formatVersion {
			return nil, fmt.Errorf("has format %d, and this kaiso reads up to %d: use a newer one", version, formatVersion)
		}
	}
	if !bytes.Equal(text, seal(body)) {
		return nil, errDamaged
	}
	if bytes.Count(body, []byte(",")) > mostCommas {
		return nil, errors.New("has more than the limit of a million values")
	}
	manifest := &kaisov1.BackupManifest{}
	err := protojson.UnmarshalOptions{RecursionLimit: 32}.Unmarshal(body, manifest)
	if err == nil {
		err = checkManifest(manifest)
	}
	if err != nil {
		return nil, fmt.Errorf("is malformed, or needs a newer kaiso: %w", err)
	}
	return manifest, nil
}

func checkManifest(manifest *kaisov1.BackupManifest) error {
	if !idPattern.MatchString(manifest.Id) || !manifest.Started.IsValid() || !manifest.Finished.IsValid() || len(manifest.Shards) == 0 {
		return errors.New("it lacks an ID, a time or shards")
	}
	var start []byte
	for i, shard := range manifest.Shards {
		switch last := i == len(manifest.Shards)-1; {
		case last != (len(shard.End) == 0) || !last && bytes.Compare(shard.End, start) <= 0:
			return fmt.Errorf("its shards do not hold each key once, from number %d on", i+1)
		case !isChunkName(shard.Index) || shard.LastVersion > chunk.MaxVersion:
			return fmt.Errorf("its shard number %d has a bad index or version", i+1)
		}
		start = shard.End
	}
	return resource.Validate([]*kaisov1.Resource{resource.OfKeyspace(manifest.Document)})
}

// Totals adds up the keys of a backup, and the bytes of its keys and values.
func Totals(manifest *kaisov1.BackupManifest) (keys, bytes uint64) {
	for _, shard := range manifest.Shards {
		keys, bytes = keys+shard.Keys, bytes+shard.Bytes
	}
	return keys, bytes
}
