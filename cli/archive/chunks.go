package archive

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const codecsAtOnce = 4

var (
	errDamaged = errors.New("is damaged or cut short: it does not match its checksum")

	isChunkName = regexp.MustCompile(`^[0-9a-f]{64}$`).MatchString

	// Neither can fail with these options.
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithAllLitEntropyCompression(true),
			zstd.WithEncoderConcurrency(codecsAtOnce), zstd.WithWindowSize(1<<20), zstd.WithZeroFrames(true))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(codecsAtOnce), zstd.WithDecoderMaxMemory(mostFileBytes))
		return d
	})
)

// chunkName is the SHA-256 of a chunk's file.
type chunkName [sha256.Size]byte

func (n chunkName) String() string { return hex.EncodeToString(n[:]) }

// parseChunkName takes text for which isChunkName holds.
func parseChunkName(text string) (name chunkName) {
	_, _ = hex.Decode(name[:], []byte(text))
	return name
}

func (a Archive) chunkPath(name chunkName) string {
	return fmt.Sprintf("%s/%02x/%s", a.chunks(), name[0], name)
}

func (a Archive) badChunk(name chunkName, fault error) error {
	return fmt.Errorf("%s %w", a.Store.Locate(a.chunkPath(name)), fault)
}

func (a Archive) readChunk(ctx context.Context, name chunkName) ([]byte, error) {
	file, err := a.Store.Get(ctx, a.chunkPath(name), mostFileBytes)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, a.badChunk(name, errors.New("is missing"))
	case err != nil:
		return nil, err
	case sha256.Sum256(file) != name:
		return nil, a.badChunk(name, errDamaged)
	}
	content, err := decoder().DecodeAll(file, nil)
	if err != nil {
		return nil, a.badChunk(name, fmt.Errorf("is malformed: %w", err))
	}
	return content, nil
}

func (a Archive) readIndex(ctx context.Context, index chunkName) (names []chunkName, _ error) {
	content, err := a.readChunk(ctx, index)
	if len(content)%sha256.Size != 0 {
		return nil, a.badChunk(index, errors.New("is malformed: it is no list of chunks"))
	}
	for name := range slices.Chunk(content, sha256.Size) {
		names = append(names, chunkName(name))
	}
	return names, err
}
