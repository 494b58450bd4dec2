package lab

/*
#include <malloc.h>

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

static size_t heap_in_use(void) {
	const struct mallinfo2 heap = mallinfo2();
	return (size_t)heap.uordblks + (size_t)heap.hblkhd;
}
*/
import "C"

import (
	"context"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/loadgen/workload"
)

// HeldMemory is what a side in this process has allocated once it is warm for a mix that only reads.
// The sides share one heap, so this closes the side, counts what that frees, and opens it again.
func (l *Lab) HeldMemory(ctx context.Context, side *Side, mix workload.Mix) (size.Bytes, error) {
	if err := l.warmReads(ctx, side, mix); err != nil {
		return 0, err
	}
	open := C.heap_in_use()
	side.close()
	freed := open - min(C.heap_in_use(), open)
	side.warmFor = workload.Mix{}
	return size.Bytes(freed), l.reopen(ctx, side)
}
