import { useState } from "preact/hooks";
import type { Keyspace, KeyspacesPage } from "./api";
import { bytes, count, plural, ratio } from "./format";
import { useLive } from "./live";
import { Badge, Empty, keyspaceLink, Meter, Pager, Table } from "./parts";
import { Heading, View } from "./view";

const pageSize = 25;

export function KeyspaceBadge({ keyspace: { deleted, shards } }: { keyspace: Keyspace }) {
  if (deleted) return <Badge severity="info" text="deleted" />;
  if (shards.total === 0) return <Badge severity="warning" text="waiting for nodes" />;
  if (shards.leaderless > 0) return <Badge severity="critical" text={`${count(shards.leaderless)} with no leader`} />;
  if (shards.degraded > 0) return <Badge severity="warning" text={`${count(shards.degraded)} degraded`} />;
  return <Badge severity="ok" text="serving" />;
}

export function KeyspacesView() {
  const [wantedFrom, setFrom] = useState(0);
  return (
    <View live={useLive<KeyspacesPage>("keyspaces")}>
      {({ keyspaces }) => {
        const busiest = Math.max(0, ...keyspaces.map((keyspace) => keyspace.callsPerSecond));
        const from = wantedFrom < keyspaces.length ? wantedFrom : 0;
        return (
          <>
            <Heading title="Keyspaces" facts={[plural(keyspaces.length, "keyspace")]} />
            <section class="card" aria-label="Keyspaces">
              {keyspaces.length === 0 ? (
                <Empty text="There is no keyspace yet. `kaiso apply -f FILE` creates one." />
              ) : (
                <Table label="Keyspaces">
                  <thead>
                    <tr>
                      <th>Keyspace</th>
                      <th>State</th>
                      <th class="number minor">Shards</th>
                      <th class="number minor">Replicas</th>
                      <th class="number">Size</th>
                      <th class="number">Calls/s</th>
                      <td class="grow minor" />
                    </tr>
                  </thead>
                  <tbody>
                    {keyspaces.slice(from, from + pageSize).map((keyspace) => (
                      <tr key={keyspace.id}>
                        <th scope="row" class="name">
                          <a href={keyspaceLink(keyspace.id)}>{keyspace.name}</a>
                        </th>
                        <td>
                          <KeyspaceBadge keyspace={keyspace} />
                        </td>
                        <td class="number minor">{count(keyspace.shards.total)}</td>
                        <td class="number minor">{keyspace.replicas}</td>
                        <td class="number">{bytes(keyspace.bytes)}</td>
                        <td class="number">{count(keyspace.callsPerSecond)}</td>
                        <td class="minor">
                          <Meter share={ratio(keyspace.callsPerSecond, busiest)} color="var(--hot)" />
                        </td>
                      </tr>
                    ))}
                  </tbody>
                </Table>
              )}
              <Pager from={from} size={pageSize} total={keyspaces.length} go={setFrom} />
            </section>
          </>
        );
      }}
    </View>
  );
}
