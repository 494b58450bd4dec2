package security

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"

	kaiso "kaiso.dev/kaiso/client-libs/go"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/signin"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// The two keys lie in different shards.
var nightKeys = [][]byte{[]byte("a"), []byte("z")}

func loadNight(t *testing.T, k *kaiso.Keyspace, night int) {
	load, err := k.NewLoad(t.Context(), kaiso.LoadOptions{})
	rig.Must(t, err)
	for _, key := range nightKeys {
		rig.Must(t, load.Add(kaiso.Record{Key: key, Value: fmt.Append(nil, night)}))
	}
	rig.Must(t, errorOf(load.Finish()))
}

func number(ctx context.Context, k *kaiso.Keyspace, key []byte) (int64, error) {
	entry, err := k.Get(ctx, key)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(entry.Value), 10, 64)
}

func TestNightlyLoadsAreSwappedInUnderClientsWithGrantsOnOneName(t *testing.T) {
	t.Parallel()
	c := rig.Start(t, rig.Options{Agents: 3, Secure: true})
	var ids [2]uint64
	for i, name := range []string{"live", "next"} {
		c.Apply("Keyspace", name, "replicas: 3, initialSplits: [m]")
		ids[i] = c.AwaitShards(name, 3)[0].KeyspaceId
	}
	user, loader := granted(c, "user", access.Write, "live"), granted(c, "loader", access.Admin, "next")
	next, counter := c.Client(loader).Keyspace("next"), []byte("counter")
	loadNight(t, c.Keyspace("live"), 0)
	swap := func(login signin.Login) error {
		admin := kaisov1.NewAdminServiceClient(rig.Dial(t, c.Controllers[0].Endpoint, login))
		return errorOf(admin.SwapKeyspaces(t.Context(), &kaisov1.SwapKeyspacesRequest{FirstId: ids[0], SecondId: ids[1], FirstName: "live"}))
	}
	requireCode(t, swap(loader), codes.PermissionDenied)

	// Once any client has seen a night, none may see an earlier one.
	var newest, increments atomic.Int64
	var enough atomic.Bool
	clients, ctx := errgroup.WithContext(t.Context())
	for i := range 4 {
		live := c.Client(user).Keyspace("live")
		clients.Go(func() error {
			for ; !enough.Load(); time.Sleep(time.Millisecond) {
				least := newest.Load()
				night, err := number(ctx, live, nightKeys[i%2])
				if err == nil {
					_, err = live.Increment(ctx, counter, 1)
				}
				if err != nil || night < least {
					return fmt.Errorf("after night %d, a client got night %d and the error %w", least, night, err)
				}
				newest.CompareAndSwap(least, night)
				increments.Add(1)
			}
			return nil
		})
	}
	for night := 1; night <= 4; night++ {
		loadNight(t, next, night)
		before, began := increments.Load(), time.Now()
		rig.Eventually(t, "the swap", func() error { return swap(c.Login("admin")) }) // A busy machine may have it called off.
		t.Log("the swap took", time.Since(began))
		ids[0], ids[1] = ids[1], ids[0]
		rig.Eventually(t, "clients to use the new data", func() error {
			if rig.Must(t, context.Cause(ctx)); newest.Load() < int64(night) || increments.Load() < before+20 {
				return fmt.Errorf("they are at night %d", newest.Load())
			}
			return nil
		})
	}
	enough.Store(true)
	rig.Must(t, clients.Wait())

	var counted int64
	for _, name := range []string{"live", "next"} {
		result, err := c.Keyspace(name).Increment(t.Context(), counter, 0)
		rig.Must(t, err)
		counted += result.Counter
	}
	if counted != increments.Load() {
		t.Errorf("%d increments were acknowledged, and the two keyspaces have %d", increments.Load(), counted)
	}
	requireRefused(t, get(t.Context(), c.Client(user).Keyspace("next")), kaiso.ErrPermissionDenied)
}
