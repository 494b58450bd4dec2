package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	kaiso "kaiso.dev/kaiso/client-libs/go"
)

func (d *driver) newLoad(ctx context.Context, keyspace *kaiso.Keyspace, r request) (err error) {
	options := kaiso.LoadOptions{IfAbsent: r.IfAbsent, KeepVersions: r.KeepVersions, Parallel: r.Parallel}
	copy(options.ID[:], r.LoadID)
	if d.load, err = keyspace.NewLoad(context.WithoutCancel(ctx), options); err == nil {
		d.load.Expect(r.ExpectedBytes)
	}
	return err
}

func (d *driver) serveLoad(r request) answer {
	switch r.Op {
	case "add":
		return answer{}.unless(d.add(r))
	case "finish":
		totals, err := d.load.Finish()
		return totalsAnswer(totals).unless(err)
	case "totals":
		return totalsAnswer(d.load.Totals())
	}
	sortKey := d.load.SortKey(r.Key)
	return answer{"sortKey": blob(sortKey), "key": blob(d.load.KeyOf(sortKey))}
}

func (d *driver) add(r request) error {
	for i := range r.Times {
		if err := d.load.Add(kaiso.Record{Key: []byte(strconv.Itoa(1_000_000 + i))}); err != nil {
			return err
		}
	}
	for _, given := range r.Records {
		record := kaiso.Record{Key: given.Key, Value: given.Value, Version: given.Version}
		if given.ExpireAtMs != nil {
			record.ExpiresAt = new(time.UnixMilli(*given.ExpireAtMs))
		} else if given.NeverExpire {
			record.ExpiresAt = &time.Time{}
		}
		if err := d.load.Add(record); err != nil {
			return err
		}
	}
	return nil
}

func totalsAnswer(t kaiso.LoadTotals) answer {
	return answer{"stored": t.Stored, "storedBytes": t.StoredBytes, "present": t.Present, "leading": t.Leading}
}

func layoutAnswer(layout kaiso.Layout) answer {
	parts := each(layout.Parts, func(p kaiso.Part) answer { return answer{"start": blob(p.Start), "end": blob(p.End)} })
	return answer{"clusterId": layout.ClusterID, "keyspaceId": fmt.Sprint(layout.KeyspaceID), "parts": parts}
}
