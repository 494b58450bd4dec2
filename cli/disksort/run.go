package disksort

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"slices"
)

const bufferBytes = 32 << 10

// run is a file of sorted items, each after its size as a varint.
type run struct{ file *os.File }

func writeRun(items source) (*run, error) {
	file, err := os.CreateTemp("", "kaiso-sort-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		err = writeItems(bufio.NewWriterSize(file, bufferBytes), items)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return &run{file}, nil
}

func writeItems(to *bufio.Writer, items source) error {
	for {
		item, err := items()
		if errors.Is(err, io.EOF) {
			return to.Flush()
		}
		if err == nil {
			_, err = to.Write(append(binary.AppendUvarint(to.AvailableBuffer(), uint64(len(item))), item...))
		}
		if err != nil {
			return err
		}
	}
}

func (r *run) read() source {
	from := bufio.NewReaderSize(io.NewSectionReader(r.file, 0, math.MaxInt64), bufferBytes)
	return func() ([]byte, error) {
		size, err := binary.ReadUvarint(from)
		if err != nil {
			return nil, err
		}
		if size > bufferBytes {
			item := make([]byte, size)
			_, err = io.ReadFull(from, item)
			return item, cutShort(err)
		}
		item, err := from.Peek(int(size))
		_, _ = from.Discard(len(item)) // They are in the buffer.
		return slices.Clip(item), cutShort(err)
	}
}

// cutShort keeps a file that ends within an item from passing for a whole one.
func cutShort(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func closeAll(runs []*run) {
	for _, r := range runs {
		r.file.Close()
	}
}
