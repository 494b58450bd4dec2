package library_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
)

func TestImportTakesARocksDBFolder(t *testing.T) {
	t.Parallel()
	s, cluster := newSite(t), rig.Start(t, rig.Options{Agents: 1})
	for _, name := range []string{"default", "users", "files"} {
		cluster.Apply("Keyspace", name, "replicas: 1")
		cluster.AwaitShards(name, 1)
	}
	kaiso := func(arguments ...string) outcome {
		t.Helper()
		return s.run("kaiso", append(arguments, "--endpoint", cluster.Endpoints()[0])...)
	}
	s.run("ldb", "--db=db", "--create_if_missing", "batchput", "a", "old", "gone", "1").says()
	s.run("ldb", "--db=db", "compact").says()
	s.run("ldb", "--db=db", "delete", "gone").says()
	s.run("ldb", "--db=db", "--hex", "batchput", "0x61", "0x6E6577", "0x00FF", "0x").says()
	kaiso("import", "db").says()
	if got := kaiso("scan", "--json").says(`"keyBase64":"AP8="`, `"value":"new"`); strings.Count(got, "\n") != 2 {
		t.Errorf("the keyspace has:\n%s", got)
	}

	s.run("ldb", "--db=db", "create_column_family", "users").says()
	s.run("ldb", "--db=db", "--column_family=users", "batchput", "ann", "1", strings.Repeat("k", 9000), "2").says()
	kaiso("import", "db").fails("--column-family", "default, users")
	kaiso("import", "db", "--column-family=users", "--keyspace=users", "--bulk").fails("the key has 9000 bytes", "1 item could not be imported")
	kaiso("get", "ann", "--keyspace=users").says("1")
	kaiso("import", "db", "--files", "--keyspace=files").says()
	kaiso("get", "CURRENT", "--keyspace=files").says("MANIFEST-")
	kaiso("import", "fast", "--column-family=users").fails("leave out --column-family")

	tables, _ := filepath.Glob(s.path("db/*.sst"))
	for _, table := range tables {
		rig.Must(t, os.Truncate(table, 100))
	}
	kaiso("import", "db", "--column-family=default").fails(".sst", "nothing was stored")
}
