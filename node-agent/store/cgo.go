// Package store is the Go face of the C++ storage library. It holds all of Kaiso's cgo.
package store

/*
#cgo CFLAGS: -I${SRCDIR}/../storage/include
#cgo LDFLAGS: -L${SRCDIR}/../../build/lib -lkaiso_storage -Wl,--allow-shlib-undefined
#cgo LDFLAGS: -Wl,-rpath,$ORIGIN/../build/lib -Wl,-rpath,${SRCDIR}/../../build/lib
#include <stdlib.h>
#include "kaiso/storage.h"
*/
import "C"

import (
	"encoding/json"
	"errors"
	"fmt"
	"unsafe"
)

// The kinds of failure, for errors.Is.
var (
	ErrNotFound   = errors.New("not found")
	ErrInvalid    = errors.New("invalid")     // Nothing changed.
	ErrNoSpace    = errors.New("no space")    // Clears by itself once there is room.
	ErrCorrupt    = errors.New("corrupt")     // A failed checksum, or lost files.
	ErrIO         = errors.New("I/O error")   // After a failed write, reopen the instance.
	ErrBusy       = errors.New("busy")        // In use by another, or overflowing; or, for one key, past Reads.MaxBytes.
	ErrWouldBlock = errors.New("would block") // Read the key again without NoWait.
)

var errorKinds = map[C.kaiso_code]error{
	C.KAISO_NOT_FOUND:   ErrNotFound,
	C.KAISO_INVALID:     ErrInvalid,
	C.KAISO_NO_SPACE:    ErrNoSpace,
	C.KAISO_CORRUPT:     ErrCorrupt,
	C.KAISO_IO_ERROR:    ErrIO,
	C.KAISO_BUSY:        ErrBusy,
	C.KAISO_WOULD_BLOCK: ErrWouldBlock,
}

type libraryError struct {
	kind    error
	message string
}

func (e libraryError) Error() string { return e.message }
func (e libraryError) Unwrap() error { return e.kind }

func errorOf(code C.kaiso_code, message []byte) error {
	if len(message) == 0 {
		return errorKinds[code]
	}
	return libraryError{errorKinds[code], string(message)}
}

// take copies a result into Go memory and frees it.
func take(result C.kaiso_result) ([]byte, error) {
	var data []byte
	if result.data != nil {
		data = append([]byte{}, unsafe.Slice((*byte)(unsafe.Pointer(result.data)), result.size)...)
		C.free(unsafe.Pointer(result.data))
	}
	if result.code != C.KAISO_OK {
		return nil, errorOf(result.code, data)
	}
	return data, nil
}

func check(result C.kaiso_result) error {
	_, err := take(result)
	return err
}

func pointer(b []byte) *C.char {
	return (*C.char)(unsafe.Pointer(unsafe.SliceData(b)))
}

func view(b []byte) C.kaiso_bytes {
	return C.kaiso_bytes{data: pointer(b), size: C.size_t(len(b))}
}

// command runs a named operation. A nil reply discards the result.
func command(run func(name, arguments C.kaiso_bytes) C.kaiso_result, name string, arguments, reply any) error {
	encoded, err := json.Marshal(arguments)
	if err != nil {
		return fmt.Errorf("encode the arguments of %s: %w", name, err)
	}
	data, err := take(run(view([]byte(name)), view(encoded)))
	if err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(data, reply)
}
