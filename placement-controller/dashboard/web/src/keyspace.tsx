import { useState } from "preact/hooks";
import type { KeyspacePage, Replica, Shard, Tier } from "./api";
import { bytes, count, plural, ratio, sum, tierColor } from "./format";
import { Heat } from "./heat";
import { KeyspaceBadge } from "./keyspaces";
import { useLive } from "./live";
import { Card, Empty, Events, Mark, Meter, nodeLink, Pager, Swatch, Table } from "./parts";
import { Throughput } from "./trend";
import { Heading, View } from "./view";

export function KeyspaceView({ id }: { id: string }) {
  const [{ order, from }, list] = useState({ order: "range", from: 0 });
  return (
    <View live={useLive<KeyspacePage>(`keyspaces/${id}?order=${order}&from=${from}`)}>
      {(page) => {
        const { keyspace } = page;
        const facts = [
          bytes(keyspace.bytes),
          `${plural(keyspace.shards.total, "shard")} of ${plural(keyspace.replicas, "replica")}`,
          keyspace.hashed ? "partitioned by hash" : "partitioned by range",
        ];
        const column = (name: string, by: string, style = "") => (
          <th class={style} aria-sort={by !== order ? undefined : by === "range" ? "ascending" : "descending"}>
            <button onClick={() => list({ order: by, from: 0 })}>{name}</button>
          </th>
        );
        // A span's shards are listed from the top, unless all fit on one page.
        const show = (first: number) => list({ order: "range", from: keyspace.shards.total > page.pageSize ? first : 0 });
        return (
          <>
            <Heading title={keyspace.name} facts={facts}>
              <KeyspaceBadge keyspace={keyspace} />
            </Heading>
            <Heat spans={page.spans} show={show} />
            <Throughput trail={page.trail} />
            <Usage tiers={page.tiers} />
            <Holders page={page} />
            <Card title="Shards" span={8}>
              {page.shards.length === 0 ? (
                <Empty text="It gets its shards once enough nodes are up." />
              ) : (
                <Table label="Shards">
                  <thead>
                    <tr>
                      {column("Shard", "health")}
                      {column("From", "range")}
                      {column("Size", "size", "number")}
                      {column("Calls/s", "calls", "number")}
                      <th>Replicas (★ leads)</th>
                    </tr>
                  </thead>
                  <tbody>{page.shards.map(shardRow)}</tbody>
                </Table>
              )}
              <Pager from={page.from} size={page.pageSize} total={keyspace.shards.total} go={(to) => list({ order, from: to })} />
            </Card>
            <Events events={page.trail.events} />
          </>
        );
      }}
    </View>
  );
}

function shardRow(shard: Shard) {
  const ailments = shard.replicas.flatMap(({ name, problem, learner }) => (problem && !learner ? [`${name}: ${problem}`] : []));
  // The problem of a shard with no leader covers its members'.
  const notes = shard.health === "critical" ? shard.notes : [...shard.notes, ...ailments];
  return (
    <tr key={shard.id}>
      <th scope="row">
        <Mark severity={shard.health} /> {shard.id}
      </th>
      <td class="key">{shard.start ? <code>{shard.start}</code> : <span class="muted">the start</span>}</td>
      <td class="number">{bytes(shard.bytes)}</td>
      <td class="number">{count(shard.callsPerSecond)}</td>
      <td class="replicas">
        {shard.replicas.map(replicaChip)}
        {notes.length > 0 && <span class="sentence muted">{notes.join("; ")}</span>}
      </td>
    </tr>
  );
}

function replicaChip({ nodeId, name, leader, learner, problem }: Replica) {
  const kind = learner ? "learner" : problem ? "ailing" : leader ? "leader" : "";
  return (
    <a key={nodeId} class={`chip ${kind}`} href={nodeLink(nodeId)} title={problem || kind}>
      {leader && "★ "}
      {name}
      {learner && " (learner)"}
    </a>
  );
}

function Usage({ tiers }: { tiers: Tier[] }) {
  const all = sum(tiers, (tier) => tier.tableBytes + tier.cacheBytes);
  const none = tiers.length === 0 ? "This takes read access to the cluster." : "No table has been written yet.";
  return (
    <Card title="On the tiers, all replicas" span={4}>
      {all === 0 ? (
        <Empty text={none} />
      ) : (
        <dl class="bars">
          {tiers.map((tier, place) => (
            <div key={tier.name}>
              <dt>
                <Swatch color={tierColor(place)} />
                {tier.name}
              </dt>
              <dd>
                <Meter share={ratio(tier.tableBytes, all)} paler={ratio(tier.cacheBytes, all)} color={tierColor(place)} />
              </dd>
              <dd>
                {bytes(tier.tableBytes)}
                {tier.cacheBytes > 0 && <span class="muted"> + {bytes(tier.cacheBytes)} cached</span>}
              </dd>
            </div>
          ))}
        </dl>
      )}
    </Card>
  );
}

function Holders({ page: { holders, nodeCount } }: { page: KeyspacePage }) {
  const most = holders[0]?.replicas ?? 0;
  return (
    <Card title="Replicas by node" span={4} aside={holders.length < nodeCount && <span>The fullest of {count(nodeCount)}</span>}>
      {holders.length === 0 && <Empty text="No node holds a replica yet." />}
      <dl class="bars">
        {holders.map(({ nodeId, name, replicas, leaders }) => (
          <div key={nodeId}>
            <dt>
              <a href={nodeLink(nodeId)}>{name}</a>
            </dt>
            <dd>
              <Meter share={leaders / most} paler={(replicas - leaders) / most} color="var(--accent)" />
            </dd>
            <dd>
              {count(replicas)}
              <span class="muted">, leads {count(leaders)}</span>
            </dd>
          </div>
        ))}
      </dl>
    </Card>
  );
}
