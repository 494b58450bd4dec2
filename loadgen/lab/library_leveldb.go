package lab

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/replay"
	"kaiso.dev/kaiso/loadgen/workload"
)

// LevelDBProgram finds the program that plays scripts on LevelDB.
func LevelDBProgram() (string, error) { return inCheckout("build/library/kaiso-leveldb-load") }

// CompareLevelDBs loads a database with LevelDB alone, has each side adopt a copy of it, and runs a mix of gets on
// them in turn. Ours first runs for warmUp.
func (l *Lab) CompareLevelDBs(ctx context.Context, ours, baseline *Setup, c Comparison, warmUp time.Duration) (ratio Ratio, err error) {
	// A profile only limits writers, and there are none.
	tiered, errOurs := l.configureLibrary(ours, false)
	single, errBaseline := l.configureLibrary(baseline, false)
	if err := errors.Join(errOurs, errBaseline); err != nil {
		return ratio, err
	}
	data := workload.NewDataset(shapeOf(l.Records), l.Seed)
	data.AssumeLoaded()
	if err := l.loadLevelDB(ctx, tiered); err != nil {
		return ratio, err
	}
	if err := os.CopyFS(single.database, os.DirFS(tiered.database)); err != nil {
		return ratio, err
	}
	gets := replay.NewScript(data.Stream(c.Mix, 0, 0), scriptOperationsPerRecord*int(min(l.Records, UsualRecords)))
	sides, programs := [2]librarySide{single, tiered}, [2]*replay.Program{}
	for i, side := range sides {
		if programs[i], err = l.startLevelDB(ctx, side, gets); err != nil {
			return ratio, err
		}
		defer func() { err = errors.Join(err, programs[i].Stop()) }()
	}

	pair := func(label string, spans ...time.Duration) (rates [2]float64, err error) {
		err = l.Console.Wait(fmt.Sprintf("LevelDB, %s, %s", c.Mix, label), func() error {
			for i, program := range programs {
				result, err := program.Play(replay.Threads, l.span(spans[i]))
				if err != nil {
					return err
				}
				if rates[i] = result.Rate(); l.Verbose {
					l.Console.Printf("  LevelDB, %s: %s made %s ops/s", label, sides[i].name, console.Count(rates[i]))
				}
			}
			return nil
		})
		return rates, err
	}
	if _, err := pair("warm-up", 2*warmSpan, warmUp); err != nil {
		return ratio, err
	}
	for round := range l.rounds(c.Rounds) {
		rates, err := pair(fmt.Sprintf("round %d of %d", round+1, l.rounds(c.Rounds)), c.Span, c.Span)
		if err != nil {
			return ratio, err
		}
		ratio.add(rates[1], rates[0])
	}
	return ratio, nil
}

func (l *Lab) loadLevelDB(ctx context.Context, side librarySide) error {
	var keys replay.Script
	for slot := range l.Records {
		keys = binary.LittleEndian.AppendUint64(keys, uint64(workload.SlotKey(slot)))
	}
	side.name, side.tiersFile = "load", ""
	program, err := l.startLevelDB(ctx, side, keys)
	if err != nil {
		return err
	}
	return l.Console.Wait("loading LevelDB", func() error {
		_, err := program.Play("load", 0)
		return errors.Join(err, program.Stop())
	})
}

func (l *Lab) startLevelDB(ctx context.Context, side librarySide, script replay.Script) (*replay.Program, error) {
	path, err := LevelDBProgram()
	scriptFile := filepath.Join(l.Slow.Path, side.name+".script")
	if err := errors.Join(err, os.WriteFile(scriptFile, script, 0o600)); err != nil {
		return nil, err
	}
	return replay.Start(ctx, path, side.tiersFile, side.database, scriptFile, fmt.Sprint(clientThreads), fmt.Sprint(ValueBytes),
		fmt.Sprint(side.config.BlockCacheBytes), fmt.Sprint(side.config.MemtableBytes), fmt.Sprint(side.config.TableFileBytes))
}
