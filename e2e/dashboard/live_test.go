package dashboard

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/access"
	"kaiso.dev/kaiso/internal/signin"
	"kaiso.dev/kaiso/internal/size"
)

func TestAClusterUnderLoad(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	operator, viewer, tenant := c.NewToken("operator"), c.NewToken("viewer"), c.NewToken("tenant")
	c.Grant("token:operator", access.Admin, "")
	c.Grant("token:viewer", access.Read, "")
	c.Grant("token:tenant", access.Read, "orders")
	b := newBrowser(t, c.url, c.trust())

	b.open("")
	b.signIn("kaiso_MISTYPED")
	b.awaitText("[role=alert]", "the token is unknown")
	b.review("sign-in")
	b.signIn(tenant.Token)
	b.awaitText("main", "No access", "token:tenant lacks read access to the cluster")
	b.open("#/keyspaces")
	b.awaitText("main", "orders")
	if rows := b.rows("Keyspaces"); len(rows) != 1 {
		t.Errorf("a tenant sees %q", rows)
	}
	b.signOut()
	b.signIn(viewer.Token)
	b.awaitText("main", "orders", "hidden")
	b.open("#/nodes/" + c.Agents[0].ID)
	b.awaitText("main", "agent-1", "for the cluster's admins")
	b.signOut()
	b.signIn(operator.Token)
	b.awaitText("main", "agent-1", "keys/s measured")

	checkFleet(c, b)
	checkNode(c, b)
	checkKeyspace(c, b)
	c.awaitOutput([]string{"doctor"}, 0, "3 of 3 nodes are up, and 3 of 3 shards serve")
	c.awaitOutput([]string{"top", "--interval", "1s"}, 0, "HEALTHY", markedName, "fast", "384MiB")
	checkTopInATerminal(c)
	tokenFile := filepath.Join(t.TempDir(), "token")
	rig.Must(t, os.WriteFile(tokenFile, []byte(tenant.Token), 0o600))
	c.awaitOutput([]string{"top", "--token-file", tokenFile}, 2, "takes read access to the whole cluster")
	c.awaitOutput([]string{"doctor", c.Agents[0].Slow, c.Agents[0].Slow + "-unmounted"}, 1, "a sync takes", "-unmounted cannot be used", "The cluster")

	b.open("#/")
	b.awaitText(".verdict", "3 of 3")
	c.Agents[1].Kill()
	b.awaitText(".verdict", "Needs attention", "2 of 3", "node agent-2 is down", "kaiso node remove agent-2")
	b.awaitText(".events", "node agent-2 went down")
	b.awaitText(`[aria-label=Nodes] tbody tr`, "agent-2", "down")
	b.review("fleet-down")
	c.awaitOutput([]string{"doctor"}, 1, "node agent-2 is down", "-> start its agent", "keyspace orders is degraded")
	c.awaitOutput([]string{"doctor", "--json"}, 1, `"health": "warning"`, `"nodeId": "`+c.Agents[1].ID)

	c.Controllers[0].Stop()
	b.awaitText(".cut-off", "These figures are from", "the controller does not answer")
	b.awaitText(".stale", "agent-1")
	b.review("cut-off")
	c.awaitOutput([]string{"doctor", "--timeout", "1s"}, 1, "critical", "check kaiso-controller and etcd")
	c.Start()
	b.await(`!document.querySelector(".cut-off")`)
	b.awaitText(".verdict", "Healthy", "3 of 3")

	c.awaitOutput([]string{"token", "revoke", "operator", "--timeout", rig.Patience.String()}, 0)
	b.awaitText("form", "Sign in", "was revoked")
}

func (b *browser) signIn(token signin.Token) {
	b.t.Helper()
	b.await(`document.activeElement.id == "token" && !document.activeElement.value`)
	b.enter(string(token))
}

func (b *browser) signOut() {
	b.t.Helper()
	b.tabTo("Sign out")
	b.press("Enter")
}

func checkFleet(c cluster, b *browser) {
	c.t.Helper()
	b.open("#/")
	b.awaitText(".verdict", "Healthy", "3 of 3")
	c.awaitMatch(b, "Nodes", 3, func(cells []string) []string { return []string{cells[0], cells[1], cells[2], cells[4]} })
	c.awaitMatch(b, "Tiers, fastest first", 2, func(cells []string) []string { return []string{cells[0], cells[2], cells[3], cells[5]} })
	b.await(`parseInt(document.querySelector("[aria-label=Throughput] strong").textContent) > 0`)
	b.awaitText("[aria-label=Latency] strong", "s")
	b.await(`document.querySelectorAll(".shares dd").length == 2 && !document.querySelector(".shares .none")`)
	b.awaitText(".worth strong", "×")
	b.await(`document.querySelectorAll(".trend canvas").length == 3`)
	b.review("fleet")
}

func checkNode(c cluster, b *browser) {
	c.t.Helper()
	b.follow(markedName)
	b.awaitText("h1", markedName)
	b.await(fmt.Sprintf(`document.title.startsWith(%q) && !document.querySelector("main img")`, markedName))
	// The log and seven levels have a tier each, and each of two devices has two curves.
	b.await(`document.querySelectorAll("td:not(:last-child) .level.planned").length == 8 && document.querySelectorAll(".curve .now").length == 4`)
	b.awaitText("main", c.Agents[2].Fast, "Migrations in flight", "Reads along the keys", "Chosen by")
	b.review("node")
}

func checkKeyspace(c cluster, b *browser) {
	c.t.Helper()
	b.follow("Keyspaces")
	b.awaitText("h1", "Keyspaces")
	b.review("keyspaces")
	b.follow("orders")
	b.awaitText(".readout", "Hottest "+fmt.Sprintf("%q", markedKey)+" to the end", "(100%)")
	c.awaitMatch(b, "Shards", 2, func(cells []string) []string { return []string{cells[0], cells[2], cells[3]} })
	b.awaitText("[aria-label=Shards] tbody", markedKey, markedName, "★")
	b.await(`!document.querySelector("main :is(img, script)")`)
	b.review("keyspace")
}

// awaitMatch waits until each row of a table is one that `kaiso status` has shown, and some have calls. The figures
// move, and the two look at different moments, so it remembers all that the command showed.
func (c cluster) awaitMatch(b *browser, table string, rows int, figures func(cells []string) []string) {
	c.t.Helper()
	shown := map[string]bool{}
	plain := strings.NewReplacer(" ", "", ",", "")
	rig.Eventually(c.t, "the table "+table+" to match kaiso status", func() error {
		for _, row := range c.statusRows() {
			shown[plain.Replace(row)] = true
		}
		got := b.rows(table)
		if len(got) != rows || slices.ContainsFunc(got, func(cells []string) bool { return !shown[plain.Replace(strings.Join(figures(cells), "|"))] }) {
			return fmt.Errorf("it has %q, and status has had %v", got, shown)
		}
		return nil
	})
}

func (c cluster) statusRows() (rows []string) {
	c.t.Helper()
	var status struct {
		Nodes []struct {
			Name, State    string
			CallsPerSecond float64
			Replicas       int
			Tiers          []struct{ UsedBytes, CapacityBytes, CacheBytes size.Bytes }
		}
		Shards []struct {
			ID, CallsPerSecond int
			Bytes              size.Bytes
		}
	}
	output, err := c.command("status", "--json", "--timeout", rig.Patience.String()).Output()
	rig.Must(c.t, err)
	rig.Must(c.t, json.Unmarshal(output, &status))
	var busy bool
	var tiers [2]struct{ used, capacity, cache size.Bytes }
	for _, node := range status.Nodes {
		busy = busy || node.CallsPerSecond >= 1
		rows = append(rows, fmt.Sprintf("%s|%s|%.0f|%d", node.Name, node.State, math.Round(node.CallsPerSecond), node.Replicas))
		for i, tier := range node.Tiers {
			tiers[i].used, tiers[i].capacity, tiers[i].cache = tiers[i].used+tier.UsedBytes, tiers[i].capacity+tier.CapacityBytes, tiers[i].cache+tier.CacheBytes
		}
	}
	for i, name := range []string{"fast", "slow"} {
		rows = append(rows, fmt.Sprintf("%s|%s|%s|%s", name, tiers[i].used, tiers[i].capacity, tiers[i].cache))
	}
	for _, shard := range status.Shards {
		rows = append(rows, fmt.Sprintf("%d|%s|%d", shard.ID, shard.Bytes, shard.CallsPerSecond))
	}
	if !busy {
		return nil // Zeros would match too easily.
	}
	return rows
}
