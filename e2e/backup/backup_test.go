package backup

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/limits"
	"kaiso.dev/kaiso/internal/signin"
)

const bucket = "s3://backups/some prefix/"

// world is the cluster that is backed up, a secure one of one node, and an S3 store.
type world struct {
	home, elsewhere *rig.Cluster
	s3              string
}

func (w world) owner(t *testing.T) user { return userOf(t, w.home, signin.Login{}, "http://"+w.s3) }

func (w world) stranger(t *testing.T) user {
	return userOf(t, w.elsewhere, w.elsewhere.Login("admin"), "http://"+w.s3)
}

// Each step goes on from the one before it. They use one t, since the clusters fail the test that made them.
func TestBackupsAndRestores(t *testing.T) {
	w := world{home: rig.New(t, rig.Options{Agents: 3})}
	w.s3 = w.home.StartS3()
	w.home.Start()
	w.elsewhere = rig.Start(t, rig.Options{Agents: 1, Secure: true})
	fillLedger(t, w.home)
	w.aReadKeepsItsMoment(t)
	folder := w.everythingComesBack(t)
	w.damageIsRefusedByName(t, folder)
	awaitBucket(t, w.s3)
	w.underLoadAndFaults(t)
	w.anInterruptedRestoreLeavesNothing(t)
	w.badInputIsExplained(t, folder)
	w.aReaderMayBackUpWithoutTheController(t, folder)
}

func (w world) everythingComesBack(t *testing.T) (folder string) {
	w.home.Apply("Keyspace", "things", `engine: vlog, replicas: 3, partitioning: hash, initialShards: 3, groups: {prefixBytes: 4}, defaultTTL: 720h,
		split: {size: 1GiB}, quota: {size: 1GiB, bytesPerSecond: 16MiB}`)
	things := served(t, w.home, "things")
	put := func(key string, value []byte, options ...kaiso.WriteOption) uint64 {
		version, err := things.Put(t.Context(), []byte(key), value, options...)
		rig.Must(t, err)
		return version
	}
	for i := range 30 {
		put(fmt.Sprintf("%04d", i), fmt.Append(nil, i))
	}
	put("\x00\xff empty", nil, kaiso.NeverExpire())
	put("far", []byte("off"), kaiso.ExpireAt(time.Date(9999, 12, 31, 23, 59, 59, 999e6, time.UTC)))
	put("past", []byte("gone"), kaiso.ExpireAt(time.Unix(1, 0)))
	put(strings.Repeat("k", limits.KeyBytes), bytes.Repeat([]byte("v"), limits.ValueBytes))
	deletedAt := put("deleted", nil)
	rig.Must(t, things.Delete(t.Context(), []byte("deleted")))
	first := scan(t, things)

	folder, u := filepath.Join(t.TempDir(), "new", "backups"), w.owner(t)
	older := u.start("backup", folder, "--keyspace", "things", "--json").summary()
	put("0007", []byte("changed"))
	newer := u.start("backup", folder, "--keyspace", "things", "--rate", "64MiB", "--json").summary()
	u.start("backup", "list", folder).want(0, "KEYSPACE", older.ID, newer.ID)
	u.start("restore", folder, "--keyspace", "things").want(2, "keyspace things exists")
	u.start("restore", folder, "--keyspace", "older", "--id", older.ID, "--replicas", "1").want(0, "Restored 33 keys")
	u.start("backup", "prune", folder, "--keep", "1").want(0, "Removed 1 backup of keyspace things")
	u.start("restore", folder, "--keyspace", "newer").want(0, newer.ID)
	restored := served(t, w.home, "newer")
	if !slices.EqualFunc(scan(t, served(t, w.home, "older")), first, sameEntry) || !slices.EqualFunc(scan(t, restored), scan(t, things), sameEntry) {
		t.Error("keys, values, versions or expiries differ")
	}
	document := records(w.home, "things")[0].Keyspace
	if document.Name = "newer"; !proto.Equal(records(w.home, "newer")[0].Keyspace, document) || records(w.home, "older")[0].Keyspace.Replicas != 1 {
		t.Errorf("%v came back as %v, and with one replica as %v", document, records(w.home, "newer"), records(w.home, "older"))
	}
	version, err := restored.Put(t.Context(), []byte("deleted"), nil)
	if rig.Must(t, err); version <= deletedAt {
		t.Errorf("a key that was deleted at version %d came back at %d", deletedAt, version)
	}
	return folder
}

func (w world) damageIsRefusedByName(t *testing.T, folder string) {
	manifests, _ := filepath.Glob(folder + "/things/manifests/*")
	chunks, _ := filepath.Glob(folder + "/things/chunks/*/*")
	u := w.stranger(t)
	for _, c := range []struct {
		path   string
		damage func([]byte) []byte
	}{
		{manifests[0], func(whole []byte) []byte { return whole[:len(whole)/2] }},
		{chunks[0], func(whole []byte) []byte { return whole[:len(whole)-1] }},
		{chunks[len(chunks)-1], func(whole []byte) []byte { return append([]byte{^whole[0]}, whole[1:]...) }},
	} {
		whole, err := os.ReadFile(c.path)
		rig.Must(t, err)
		rig.Must(t, os.WriteFile(c.path, c.damage(whole), 0o600))
		u.start("backup", "verify", folder, "--all").want(2, c.path+" is damaged or cut short")
		w.wantDiscarded(t, "broken", u.start("restore", folder, "--keyspace", "broken").want(2, c.path+" is damaged or cut short"))
		rig.Must(t, os.WriteFile(c.path, whole, 0o600))
	}
	u.start("backup", "verify", folder).want(0, "is whole: 33 keys")
}

// wantDiscarded allows for a controller that was too slow for the restore's short wait, if that is reported.
func (w world) wantDiscarded(t *testing.T, keyspace, output string) {
	t.Helper()
	if left := records(w.elsewhere, keyspace); len(left) > 0 && !strings.Contains(output, "what was loaded stays") {
		t.Errorf("the restore left %v", left)
	}
}

func (w world) anInterruptedRestoreLeavesNothing(t *testing.T) {
	u := w.stranger(t)
	interrupt := func(signal os.Signal) *run {
		valve := newValve(t, w.s3, 9<<20)
		restore := u.with("AWS_ENDPOINT_URL="+valve.url).start("restore", bucket, "--keyspace", "again")
		valve.await(restore)
		interim := served(t, w.elsewhere, records(w.elsewhere, "again")[0].Keyspace.Name)
		rig.Eventually(t, "a part to be loaded", func() error {
			_, err := interim.Get(t.Context(), keyOf(0, "a"))
			return err
		})
		rig.Must(t, restore.command.Process.Signal(signal))
		return restore
	}
	w.wantDiscarded(t, "again", interrupt(os.Interrupt).want(2, "interrupted"))
	interrupt(os.Kill).want(-1)
	if _, err := w.elsewhere.Keyspace("again").Get(t.Context(), keyOf(0, "a")); !errors.Is(err, kaiso.ErrUnknownKeyspace) {
		t.Errorf("a get of the half-restored keyspace gave %v", err)
	}

	u.start("restore", bucket, "--keyspace", "again").want(0)
	if !slices.EqualFunc(scan(t, served(t, w.elsewhere, "again")), scan(t, w.home.Keyspace(ledger)), sameEntry) {
		t.Error("the second restore differs from the original")
	}
	if left := records(w.elsewhere, "again"); len(left) != 1 {
		t.Errorf("the keyspaces are %v", left)
	}
}

func (w world) badInputIsExplained(t *testing.T, folder string) {
	u, file := w.stranger(t), filepath.Join(t.TempDir(), "file")
	rig.Must(t, os.WriteFile(file, nil, 0o600))
	for want, arguments := range map[string][]string{
		"usage: kaiso backup DIR":     {"backup"},
		"cannot be kept at gs://":     {"backup", "gs://backups"},
		"give s3://BUCKET/PREFIX":     {"backup", "s3://"},
		"give 1 or more":              {"backup", folder, "--keep", "0"},
		"--keep takes":                {"backup", "prune", folder},
		"too slow":                    {"backup", folder, "--rate", "50"},
		"give 1 to 16":                {"restore", folder, "--parallel", "17"},
		"takes 1, 3 or 5":             {"restore", folder, "--replicas", "2"},
		`no keyspace is named "nope"`: {"backup", folder, "--keyspace", "nope"},
		"not a directory":             {"backup", file, "--keyspace", ledger},
		"holds no backup: name":       {"restore", folder + "/things"},
		`no backup with the ID "7"`:   {"restore", folder, "--id", "7"},
		`no backup of keyspace "x"`:   {"restore", bucket, "--from", "x"},
		"--keyspace: name":            {"restore", folder, "--keyspace", "No/Name"},
		"NoSuchBucket":                {"backup", "list", "s3://absent"},
	} {
		u.start(arguments...).want(2, want)
	}
	for variable, want := range map[string]string{
		"AWS_SECRET_ACCESS_KEY=wrong": "SignatureDoesNotMatch", "AWS_ACCESS_KEY_ID=": "needs credentials", "AWS_ENDPOINT_URL=" + w.s3: "give https://HOST",
	} {
		u.with(variable).start("backup", "list", bucket).want(2, want)
	}
}

func (w world) aReaderMayBackUpWithoutTheController(t *testing.T, folder string) {
	login := w.elsewhere.NewToken("reader")
	w.elsewhere.Grant(access.TokenKind+"reader", access.Read, ledger)
	reader := userOf(t, w.elsewhere, login, "http://"+w.s3)
	reader.start("backup", folder, "--keyspace", "again").want(2, "lacks read access")
	reader.start("restore", folder, "--keyspace", "mine").want(2, "lacks admin access")
	w.elsewhere.Controllers[0].Kill()
	reader.start("backup", folder, "--keyspace", ledger).want(0, "408 keys")
	reader.start("restore", folder, "--keyspace", "mine").want(2, "holds backups of ledger, things: choose one with --from")
}
