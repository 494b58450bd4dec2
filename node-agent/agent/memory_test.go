package agent

import (
	"fmt"
	"math"
	"runtime/debug"
	"strings"
	"testing"

	"kaiso.dev/kaiso/internal/size"
)

func TestTheBudgetIsDividedOrChecked(t *testing.T) {
	for memory, want := range map[Memory]string{
		{}:                      "256MiB 256MiB 512MiB",
		{BlockCache: size.GiB}:  "1GiB 256MiB 512MiB",
		{Budget: size.GiB}:      "256MiB 256MiB 512MiB",
		{Budget: size.GiB / 2}:  "128MiB 128MiB 256MiB",
		{Budget: 64 * size.GiB}: "54GiB 2GiB 8GiB",
		{Budget: size.GiB, BlockCache: 16 * size.MiB, Memtables: 32 * size.MiB}: "16MiB 32MiB 976MiB",
		{Budget: 500 * size.MiB}:                 "give 512MiB or more",
		{Budget: 1}:                              "give 512MiB or more",
		{Budget: size.GiB, Memtables: size.TiB}:  "lower memory.blockCache or memory.memtables",
		{Budget: size.GiB, BlockCache: size.GiB}: "leaves less than 256MiB",
	} {
		p := memory.parts()
		got := fmt.Sprint(p.blockCache, p.memtables, p.working)
		if fault := memory.check(); fault != nil {
			got = fault.problem
		}
		if !strings.Contains(got, want) {
			t.Errorf("%+v gives %q, want %q", memory, got, want)
		}
	}
}

func TestTheBudgetSetsGosSoftLimitUnlessTheEnvironmentDoes(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(100))
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(math.MaxInt64))
	for environment, want := range map[string]int64{"": 384 << 20, "off": math.MaxInt64} {
		t.Setenv("GOMEMLIMIT", environment)
		Memory{Budget: size.GiB}.TuneRuntime()
		if got := debug.SetMemoryLimit(math.MaxInt64); got != want {
			t.Errorf("with GOMEMLIMIT=%s the limit is %d, want %d", environment, got, want)
		}
	}
}
