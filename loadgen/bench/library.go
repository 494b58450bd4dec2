package bench

import (
	"context"
	"time"

	"kaiso.dev/kaiso/loadgen/lab"
	"kaiso.dev/kaiso/node-agent/store"
)

func library() []row {
	plugIn, dbBench := realRig("plug-in", ""), realRig("db-bench", store.Stock)
	nvme, sata := lab.Model("nvme", ssdSlowdown, usualFastShare), lab.Model("sata", ssdSlowdown, lab.Roomy)
	tiered, onSata := &lab.Setup{Name: "leveldb-tiers", Tiers: []lab.Tier{nvme, sata}}, &lab.Setup{Name: "leveldb-sata", Tiers: []lab.Tier{sata}}
	return []row{
		{name: "rocksdb", target: 5, ours: plugIn, baseline: dbBench, opensItself: true, program: lab.PlugIn,
			measure: func(ctx context.Context, l *lab.Lab, _, _ *lab.Side) (Result, error) {
				return resultOf(l.CompareDBBench(ctx, plugIn, dbBench))
			}},
		{name: "leveldb", target: 2.4, ours: tiered, baseline: onSata, opensItself: true, program: lab.LevelDBProgram,
			measure: func(ctx context.Context, l *lab.Lab, _, _ *lab.Side) (Result, error) {
				return resultOf(l.CompareLevelDBs(ctx, tiered, onSata, hotspot, 25*time.Second))
			}},
	}
}
