package transfer

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/big"
	"sync"
	"time"

	"kaiso.dev/kaiso/cli/terminal"
	kaiso "kaiso.dev/kaiso/client-libs/go"
)

// Checksum stands for a set of keys with their values and expiries. It is the sum of their SHA-256
// hashes modulo 2^256, so it does not depend on the order in which they are read.
type Checksum struct {
	sum         big.Int
	keys, bytes uint64
}

// String is the sum in hexadecimal, and the counts.
func (c *Checksum) String() string {
	sum := new(big.Int).Mod(&c.sum, new(big.Int).Lsh(big.NewInt(1), 8*sha256.Size))
	return fmt.Sprintf("%064x keys=%d bytes=%d", sum, c.keys, c.bytes)
}

// Checksum reads the range. It is not a snapshot.
func (s Scan) Checksum(ctx context.Context, ignoreExpiry bool, messages io.Writer) (*Checksum, error) {
	parts, err := s.divide(ctx)
	if err != nil {
		return nil, err
	}
	bar := terminal.NewProgress(messages, "reading", terminal.UnknownTotal)
	defer bar.Finish()
	var mu sync.Mutex
	total := new(Checksum)
	return total, s.pages(ctx, parts, func(_ int, page kaiso.Page) error {
		sum, bytes := sumOf(page.Entries, ignoreExpiry), bytesOf(page)
		mu.Lock()
		defer mu.Unlock()
		total.sum.Add(&total.sum, sum)
		total.keys += uint64(len(page.Entries))
		total.bytes += uint64(bytes)
		bar.Add(bytes)
		return nil
	})
}

func sumOf(entries []kaiso.Entry, ignoreExpiry bool) *big.Int {
	var sum, term big.Int
	var scratch []byte
	hash := sha256.New()
	for _, entry := range entries {
		if ignoreExpiry {
			entry.ExpiresAt = time.Time{}
		}
		hash.Reset()
		scratch = hashEntry(hash, scratch, entry.Key, entry.Value, entry.ExpiresAt)
		sum.Add(&sum, term.SetBytes(hash.Sum(scratch[:0])))
	}
	return &sum
}
