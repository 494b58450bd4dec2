package target

import (
	"errors"
	"testing"

	"kaiso.dev/kaiso/loadgen/runner"
	"kaiso.dev/kaiso/loadgen/workload"
	"kaiso.dev/kaiso/node-agent/store"
)

func TestEveryMixVerifiesAcrossInstances(t *testing.T) {
	shape := workload.Shape{Records: 500, ValueBytes: 200}
	config := store.Config{SkipProfiling: true, Tiers: []store.Tier{Tier("only", t.TempDir(), 1<<30)}}
	engine, err := OpenEngine(config, store.LSM, 8, shape.Records)
	if err != nil {
		t.Fatal(err)
	}
	defer engine.Close()

	unloaded := workload.NewDataset(shape, 1)
	unloaded.AssumeLoaded()
	if _, err := runner.Run(t.Context(), engine, unloaded, workload.C, runner.Options{Threads: 1, Operations: 1}); !errors.Is(err, workload.ErrWrongData) {
		t.Errorf("a read of an empty engine gave %v", err)
	}

	data := workload.NewDataset(shape, 1)
	if _, err := runner.Load(t.Context(), engine, data, runner.Options{Threads: 2}); err != nil {
		t.Fatal(err)
	}
	for index, instance := range engine.instances {
		var page store.Page
		if err := instance.Scan(store.Range{MaxEntries: 100}, &page); err != nil || page.Len() < 62 || page.Len() > 63 {
			t.Errorf("instance %d holds %d of 500 records: %v", index, page.Len(), err)
		}
	}
	for _, mix := range workload.Mixes {
		if _, err := runner.Run(t.Context(), engine, data, mix, runner.Options{Threads: 4, Operations: 300}); err != nil {
			t.Errorf("%s: %v", mix, err)
		}
	}
}
