package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/workload"
)

// PlugIn finds the library that is built for Debian's RocksDB.
func PlugIn() (string, error) { return inCheckout("build/plugin/libkaiso_tiers.so") }

var (
	dbBenchResult = regexp.MustCompile(`micros/op [1-9]\d* ops/sec ([\d.]+) seconds (\d+) operations`)
	finishedJob   = regexp.MustCompile(`"time_micros": (\d+),[^\n]* "event": "(?:flush|compaction)_finished"`)
)

// CompareDBBench runs Debian's db_bench on two sides in turn. Each round is a whole fillrandom, which starts from an
// empty database, and lasts until the compactions that it owes are done. One of a tenth of the size warms up.
func (l *Lab) CompareDBBench(ctx context.Context, ours, baseline *Setup) (ratio Ratio, err error) {
	plugged, errOurs := l.configureLibrary(ours, !l.Quick)
	stock, errStock := l.configureLibrary(baseline, false)
	if err := errors.Join(errOurs, errStock); err != nil {
		return ratio, err
	}
	benchmarks, writes := "--benchmarks=fillrandom,waitforcompaction", l.Records/clientThreads
	if l.Quick {
		benchmarks, writes = "--benchmarks=fillrandom", writes/30 // The wait sleeps for 5 seconds or more.
	}
	pair := func(label string, writes uint64) (ourRate, theirs float64, err error) {
		l.round++
		flags := []string{benchmarks, fmt.Sprint("--writes=", writes)}
		if theirs, err = l.runDBBench(ctx, label, stock, flags...); err == nil {
			ourRate, err = l.runDBBench(ctx, label, plugged, flags...)
		}
		return ourRate, theirs, err
	}
	if _, _, err := pair("warm-up", writes/10); err != nil {
		return ratio, err
	}
	if err := l.awaitProfiles(ctx, plugged); err != nil {
		return ratio, err
	}
	const rounds = 3
	for round := range l.rounds(rounds) {
		label := fmt.Sprintf("round %d of %d", round+1, l.rounds(rounds))
		ourRate, theirs, err := pair(label, writes)
		if err != nil {
			return ratio, err
		}
		ratio.add(ourRate, theirs)
	}
	return ratio, nil
}

// awaitProfiles keeps the database open, and all but idle, until the library has measured the last tier.
func (l *Lab) awaitProfiles(ctx context.Context, side librarySide) error {
	attempts, seconds := 5, 10
	if l.Quick {
		seconds = 1
	}
	for range attempts {
		if _, err := os.Stat(filepath.Join(side.database, "kaiso/profile")); err == nil {
			return nil
		}
		// So few keys stay in the block cache. db_bench aborts at a rate below 256 gets in a tenth of a second.
		_, err := l.runDBBench(ctx, "profiling", side, "--benchmarks=readrandom", "--use_existing_db", "--threads=1", "--num=100",
			fmt.Sprint("--duration=", seconds), "--benchmark_read_rate_limit=3000")
		if err != nil || l.Quick {
			return err
		}
	}
	return errors.New("the library did not finish measuring its devices")
}

func (l *Lab) runDBBench(ctx context.Context, label string, side librarySide, flags ...string) (rate float64, err error) {
	tools, errTools := inCheckout(".toolchain/debian-rocksdb")
	plugIn, errPlugIn := PlugIn()
	if err := errors.Join(errTools, errPlugIn); err != nil {
		return 0, err
	}
	command := exec.CommandContext(ctx, filepath.Join(tools, "bin/db_bench"), "--sync", "--compression_type=none", "--compression_ratio=1",
		"--bloom_bits=10", "--level_compaction_dynamic_level_bytes", "--use_direct_reads", "--use_direct_io_for_flush_and_compaction",
		"--max_write_buffer_number=2", "--db="+side.database)
	for name, value := range map[string]any{
		"num": l.Records, "threads": clientThreads, "key_size": workload.KeyBytes, "value_size": ValueBytes,
		"seed":              l.Seed%(1<<32) + uint64(l.round)*1000, // Each thread adds its number.
		"write_buffer_size": side.config.MemtableBytes, "target_file_size_base": side.config.TableFileBytes,
		"max_bytes_for_level_base": side.config.BaseLevelBytes, "cache_size": side.config.BlockCacheBytes,
		"max_background_jobs": side.config.BackgroundThreads,
	} {
		command.Args = append(command.Args, fmt.Sprintf("--%s=%v", name, value))
	}
	command.Args, command.Env = append(command.Args, flags...), append(os.Environ(), "LD_LIBRARY_PATH="+filepath.Join(tools, "lib"))
	if side.tiersFile != "" {
		command.Args, command.Env = append(command.Args, "--fs_uri=kaiso://"+side.tiersFile), append(command.Env, "LD_PRELOAD="+plugIn)
	}
	var operations, seconds float64
	var debt time.Duration
	err = l.Console.Wait(fmt.Sprintf("db_bench, %s: %s", label, side.name), func() error {
		output := &dbBenchOutput{}
		command.Stdout, command.Stderr = output, output
		if err := command.Run(); err != nil || output.result == nil {
			return errors.Join(fmt.Errorf("db_bench gave no result: %s", output.text[max(len(output.text)-2000, 0):]), err)
		}
		_, errResult := fmt.Sscan(output.result[1]+" "+output.result[2], &seconds, &operations)
		idle, errLog := endOfLastJob(side.database)
		debt = max(idle.Sub(output.resultAt), 0)
		return errors.Join(errResult, errLog)
	})
	if err != nil {
		return 0, err
	}
	rate = operations / (seconds + debt.Seconds())
	if l.Verbose {
		l.Console.Printf("  db_bench, %s: %s made %s ops/s, in %.1f s and %.1f s of debt", label, side.name, console.Count(rate), seconds, debt.Seconds())
	}
	return rate, nil
}

// dbBenchOutput notes when db_bench prints its result, which it does as the last operation ends.
type dbBenchOutput struct {
	text     string
	result   []string
	resultAt time.Time
}

func (o *dbBenchOutput) Write(more []byte) (int, error) {
	o.text = o.text[max(len(o.text)-4096, 0):] + string(more)
	if o.result == nil {
		o.result, o.resultAt = dbBenchResult.FindStringSubmatch(o.text), time.Now()
	}
	return len(more), nil
}

// endOfLastJob reads RocksDB's log, since db_bench looks for the end of compactions only every 10 seconds.
func endOfLastJob(database string) (time.Time, error) {
	log, err := os.ReadFile(filepath.Join(database, "LOG"))
	jobs := finishedJob.FindAllSubmatch(log, -1)
	if len(jobs) == 0 {
		return time.Time{}, err
	}
	micros, err := strconv.ParseInt(string(jobs[len(jobs)-1][1]), 10, 64)
	return time.UnixMicro(micros), err
}
