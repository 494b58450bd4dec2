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

	"kaiso.dev/kaiso/loadgen/console"
	"kaiso.dev/kaiso/loadgen/workload"
)

// PlugIn finds the library that is built for Debian's RocksDB.
func PlugIn() (string, error) { return inCheckout("build/plugin/libkaiso_tiers.so") }

var dbBenchRate = regexp.MustCompile(` (\d+) ops/sec`)

// CompareDBBench fills two databases with Debian's db_bench, as CompareLoads does: a tenth to warm up, then three
// rounds. Those are "overwrite", its name for fillrandom on a database that exists, so each inherits the
// compactions that the last one owed.
func (l *Lab) CompareDBBench(ctx context.Context, ours, baseline *Setup) (ratio Ratio, err error) {
	plugged, errOurs := l.configureLibrary(ours, !l.Quick)
	stock, errStock := l.configureLibrary(baseline, false)
	if err := errors.Join(errOurs, errStock); err != nil {
		return ratio, err
	}
	tenth := l.Records / 10 / clientThreads
	if l.Quick {
		tenth /= 10
	}
	pair := func(label string, flags ...string) (ourRate, theirs float64, err error) {
		l.round++
		if theirs, err = l.runDBBench(ctx, label, stock, flags...); err == nil {
			ourRate, err = l.runDBBench(ctx, label, plugged, flags...)
		}
		return ourRate, theirs, err
	}
	if _, _, err := pair("warm-up", "--benchmarks=fillrandom", fmt.Sprint("--writes=", tenth)); err != nil {
		return ratio, err
	}
	if err := l.awaitProfiles(ctx, plugged); err != nil {
		return ratio, err
	}
	const rounds = 3
	for round := range l.rounds(rounds) {
		label := fmt.Sprintf("round %d of %d", round+1, l.rounds(rounds))
		ourRate, theirs, err := pair(label, "--benchmarks=overwrite", "--use_existing_db", fmt.Sprint("--writes=", 3*tenth))
		if err != nil {
			return ratio, err
		}
		ratio.add(ourRate, theirs)
	}
	return ratio, nil
}

// awaitProfiles keeps the database open, and all but idle, until the library has measured the last tier.
func (l *Lab) awaitProfiles(ctx context.Context, side librarySide) error {
	const attempts = 5
	for range attempts {
		if _, err := os.Stat(filepath.Join(side.database, "kaiso/profile")); l.Quick || err == nil {
			return nil
		}
		_, err := l.runDBBench(ctx, "profiling", side, "--benchmarks=readrandom", "--use_existing_db", "--threads=1", "--duration=10",
			"--ops_between_duration_checks=100", "--benchmark_read_rate_limit=1000")
		if err != nil {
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
	err = l.Console.Wait(fmt.Sprintf("db_bench, %s: %s", label, side.name), func() error {
		output, err := command.CombinedOutput()
		found := dbBenchRate.FindSubmatch(output)
		if err != nil || found == nil {
			return errors.Join(fmt.Errorf("db_bench gave no result: %s", output[max(len(output)-2000, 0):]), err)
		}
		rate, err = strconv.ParseFloat(string(found[1]), 64)
		return err
	})
	if l.Verbose && err == nil {
		l.Console.Printf("  db_bench, %s: %s made %s ops/s", label, side.name, console.Count(rate))
	}
	return rate, err
}
