// Package library_test runs Debian's unmodified RocksDB tools with the plug-in and the command line.
package library_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
)

const twoTiers = `
tiers:
  - {name: fast, path: fast, capacity: 8MiB, driver: pmem, allowVolatile: true}
  - {name: slow, path: db, capacity: 1GiB, allowVolatile: true}
`

// site is a folder in which the programs run.
type site struct {
	t   *testing.T
	dir string
}

func newSite(t *testing.T) site {
	s := site{t, t.TempDir()}
	rig.Must(t, cmp.Or(os.Mkdir(s.path("fast"), 0o700), os.Mkdir(s.path("db"), 0o700), os.WriteFile(s.path("tiers.yaml"), []byte(twoTiers), 0o600)))
	return s
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }

func (s site) count(pattern string) int {
	names, _ := filepath.Glob(s.path(pattern)) // The patterns are good.
	return len(names)
}

type outcome struct {
	t    *testing.T
	text string
	err  error
}

// run takes a program of Debian's, or kaiso. A URI among the arguments loads the plug-in.
func (s site) run(program string, arguments ...string) outcome {
	s.t.Helper()
	checkout, err := filepath.Abs("../..")
	rig.Must(s.t, err)
	tools := checkout + "/.toolchain/debian-rocksdb"
	path, variables := tools+"/bin/"+program, []string{"LD_LIBRARY_PATH=" + tools + "/lib"}
	if program == "kaiso" {
		path, variables = rig.Program(s.t, program), nil
	} else if strings.Contains(strings.Join(arguments, " "), "kaiso://") {
		variables = append(variables, "LD_PRELOAD="+cmp.Or(os.Getenv("KAISO_PLUG_IN"), checkout+"/build/plugin/libkaiso_tiers.so"))
	}
	command := exec.CommandContext(s.t.Context(), path, arguments...)
	command.Dir, command.Env = s.dir, append(os.Environ(), variables...)
	text, err := command.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		s.t.Fatalf("%v: run `make build plugin`", err)
	}
	return outcome{s.t, string(text), err}
}

func (o outcome) require(succeeded bool, texts []string) string {
	o.t.Helper()
	for _, text := range append(texts, "") {
		if (o.err == nil) != succeeded || !strings.Contains(o.text, text) {
			o.t.Fatalf("want success %t and %q, got %v:\n%.4000s", succeeded, text, o.err, o.text)
		}
	}
	return o.text
}

func (o outcome) says(texts ...string) string { o.t.Helper(); return o.require(true, texts) }
func (o outcome) fails(texts ...string)       { o.t.Helper(); o.require(false, texts) }

const (
	keys     = 20000
	onTiers  = "--fs_uri=kaiso://tiers.yaml"
	allFound = "(20000 of 20000 found)"
)

func (s site) bench(flags ...string) outcome {
	s.t.Helper()
	return s.run("db_bench", append([]string{"--db=db", fmt.Sprint("--num=", keys), "--value_size=1000", "--seed=1", "--compression_type=none",
		"--write_buffer_size=524288", "--target_file_size_base=262144", "--max_bytes_for_level_base=1048576"}, flags...)...)
}

func TestDBBenchRunsOnTiersAndLdbFindsTheGatheredDatabaseWhole(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.bench(onTiers, "--benchmarks=filluniquerandom").says()
	if s.count("fast/data/*.log") == 0 || s.count("fast/data/*.sst") == 0 || s.count("db/kaiso/data/*.sst") == 0 {
		t.Fatal("the database is not spread over both tiers")
	}
	s.bench(onTiers, "--benchmarks=readrandom", "--use_existing_db").says(allFound)
	s.run("ldb", "--db=db", "checkconsistency").fails("CURRENT")

	rig.Must(t, os.Rename(s.path("fast"), s.path("unmounted")))
	rig.Must(t, os.Mkdir(s.path("fast"), 0o700))
	s.bench(onTiers, "--benchmarks=readrandom", "--use_existing_db").fails(`tier "fast"`, "is missing or empty")
	s.run("kaiso", "gather", "db").fails(`tier "fast"`, "is missing or empty")
	rig.Must(t, cmp.Or(os.Remove(s.path("fast")), os.Rename(s.path("unmounted"), s.path("fast"))))

	s.run("kaiso", "gather", "db").says("holds the whole database")
	if s.count("fast/*") > 0 || s.count("db/*aiso*") > 0 {
		t.Error("gathering left files behind")
	}
	s.run("ldb", "--db=db", "checkconsistency").says("OK")
	gathered := s.run("ldb", "--db=db", "scan", "--hex").says()

	stock := newSite(t)
	stock.bench("--benchmarks=filluniquerandom").says()
	if strings.Count(gathered, "\n") != keys || gathered != stock.run("ldb", "--db=db", "scan", "--hex").says() {
		t.Errorf("its %d entries are not those that RocksDB alone stores", strings.Count(gathered, "\n"))
	}
	if gathered != stock.run("ldb", "--db=db", onTiers, "scan", "--hex").says() {
		t.Error("an adopted database has other entries")
	}
}
