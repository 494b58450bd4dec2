// Package wire reads and writes the few Protobuf messages that are too hot for the generated code.
package wire

import "google.golang.org/protobuf/encoding/protowire"

// AppendVarint appends a field that is a number.
func AppendVarint(b []byte, number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, number, protowire.VarintType), value)
}

// AppendHead appends all of a length-delimited field but its content.
func AppendHead(b []byte, number protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, number, protowire.BytesType), uint64(size))
}

// Reader takes a message's next field if that is the one asked for, and whole. Otherwise it gives the zero value.
type Reader struct{ Rest []byte }

// Varint takes a number.
func (r *Reader) Varint(number protowire.Number) uint64 {
	if !r.begins(number, protowire.VarintType) {
		return 0
	}
	value, size := protowire.ConsumeVarint(r.Rest[1:])
	r.skip(size)
	return value
}

// Bytes takes bytes, a string or a message, without copying it.
func (r *Reader) Bytes(number protowire.Number) []byte {
	if !r.begins(number, protowire.BytesType) {
		return nil
	}
	value, size := protowire.ConsumeBytes(r.Rest[1:])
	r.skip(size)
	return value
}

// begins is for field numbers up to 15, whose tags are one byte.
func (r *Reader) begins(number protowire.Number, wireType protowire.Type) bool {
	return len(r.Rest) > 0 && uint64(r.Rest[0]) == protowire.EncodeTag(number, wireType)
}

func (r *Reader) skip(valueSize int) {
	if valueSize > 0 {
		r.Rest = r.Rest[1+valueSize:]
	}
}
