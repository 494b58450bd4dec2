// Command godriver is the Go SDK's conformance driver. The README above describes what it reads and writes.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"log"
	"log/slog"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/internal/telemetry"
)

type driver struct {
	exports *telemetry.Telemetry
	clients map[string]*kaiso.Client
	// These belong to the open scan.
	nextEntry func() (kaiso.Entry, error, bool)
	endScan   func()

	load *kaiso.Load
}

func main() {
	exports, err := telemetry.Start(telemetry.Options{Service: "go-driver", Log: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	d := driver{exports: exports, clients: map[string]*kaiso.Client{}, endScan: func() {}}
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); ; {
		var r request
		err := in.Decode(&r)
		if err == nil {
			err = out.Encode(d.serve(r))
		}
		if errors.Is(err, io.EOF) {
			exports.Close()
			return
		} else if err != nil {
			log.Fatal(err)
		}
	}
}

func (d *driver) serve(r request) answer {
	client := d.clients[r.Client]
	switch r.Op {
	case "connect":
		fresh, err := kaiso.New(r.config(d.exports))
		if err == nil {
			if d.clients[r.Client] = fresh; client != nil {
				err = client.Close()
			}
		}
		return answer{}.unless(err)
	case "close":
		return answer{}.unless(client.Close())
	case "scan":
		d.endScan()
		ctx, cancel := r.context()
		next, stop := iter.Pull2(client.Keyspace(r.Keyspace).Scan(ctx, r.keyRange(), r.scanOptions()))
		d.nextEntry, d.endScan = next, func() { stop(); cancel() }
		return d.take(r.Take)
	case "next":
		return d.take(r.Take)
	case "add", "finish", "totals", "sortKey":
		return d.serveLoad(r)
	}
	ctx, cancel := r.context()
	defer cancel()
	if r.Op == "newLoad" {
		return answer{}.unless(d.newLoad(ctx, client.Keyspace(r.Keyspace), r))
	}
	return call(ctx, client.Keyspace(r.Keyspace), r)
}

func (d *driver) take(most int) answer {
	var entries []answer
	for most == 0 || len(entries) < most {
		entry, err, more := d.nextEntry()
		if err != nil {
			return answer{}.unless(err)
		}
		if !more {
			break
		}
		entries = append(entries, entryAnswer(entry))
	}
	return answer{"entries": entries}
}

func call(ctx context.Context, keyspace *kaiso.Keyspace, r request) answer {
	staleness := kaiso.MaxStaleness(milliseconds(r.MaxStalenessMs))
	switch r.Op {
	case "get":
		entry, err := keyspace.Get(ctx, r.Key, staleness)
		return entryAnswer(entry).unless(err)
	case "multiGet":
		results, err := keyspace.MultiGet(ctx, each(r.Keys, func(key blob) []byte { return key }), staleness)
		return answer{"results": each(results, func(r kaiso.Result) answer { return entryAnswer(r.Entry).unless(r.Err) })}.unless(err)
	case "put":
		version, err := keyspace.Put(ctx, r.Key, r.Value, r.writeOptions()...)
		return writeAnswer(kaiso.WriteResult{Version: version}).unless(err)
	case "touch":
		version, err := keyspace.Touch(ctx, r.Key, r.writeOptions()...)
		return writeAnswer(kaiso.WriteResult{Version: version}).unless(err)
	case "increment":
		result, err := keyspace.Increment(ctx, r.Key, r.Delta, r.writeOptions()...)
		return writeAnswer(result).unless(err)
	case "delete":
		return answer{}.unless(keyspace.Delete(ctx, r.Key, r.writeOptions()...))
	case "batch":
		results, err := keyspace.Batch(ctx, each(r.Writes, request.write)...)
		return answer{"results": each(results, writeAnswer)}.unless(err)
	case "deleteRange":
		return answer{}.unless(keyspace.DeleteRange(ctx, r.keyRange()))
	case "deleteAll":
		return answer{}.unless(keyspace.DeleteAll(ctx))
	case "scanPage":
		page, err := keyspace.ScanPage(ctx, r.keyRange(), r.scanOptions())
		return answer{"entries": each(page.Entries, entryAnswer), "cursor": blob(page.Cursor)}.unless(err)
	case "layout":
		layout, err := keyspace.Layout(ctx, r.keyRange())
		return layoutAnswer(layout).unless(err)
	case "hammer":
		return hammer(ctx, keyspace, r)
	}
	panic("unknown op: " + r.Op)
}

func hammer(ctx context.Context, keyspace *kaiso.Keyspace, r request) answer {
	var threads errgroup.Group
	counters := make([][]string, r.Threads)
	for i := range counters {
		threads.Go(func() error {
			for range r.Times {
				result, err := keyspace.Increment(ctx, r.Key, 1)
				if err != nil {
					return err
				}
				counters[i] = append(counters[i], fmt.Sprint(result.Counter))
			}
			return nil
		})
	}
	err := threads.Wait()
	return answer{"counters": slices.Concat(counters...)}.unless(err)
}
