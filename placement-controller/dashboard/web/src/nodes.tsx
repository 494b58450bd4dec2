// The fleet's nodes: all at a glance, and a page of them in a table.

import { useState } from "preact/hooks";
import type { Node, Severity } from "./api";
import { count, gain, latency, plural, ratio, sum, tierColor } from "./format";
import { Badge, Card, Empty, isWrong, nodeLink, Pager, Table } from "./parts";
import { TierMeter } from "./tiers";

const pageSize = 15;
const collator = new Intl.Collator("en", { numeric: true });

function severityOf(node: Node): Severity {
  if (node.state === "down") return "critical";
  if (isWrong(node.health)) return node.health;
  return node.state === "draining" ? "info" : "ok";
}

export function NodeBadge({ node }: { node: Node }) {
  return (
    <>
      <Badge severity={severityOf(node)} text={node.state === "up" && isWrong(node.health) ? `up, ${node.health}` : node.state} />{" "}
      {node.overflowing && <Badge severity="info" text="overflow" />}
    </>
  );
}

/** By each, the greatest comes first. Names break ties. */
const orders = {
  Node: () => 0,
  State: (node: Node) => ["ok", "info", "warning", "critical"].indexOf(severityOf(node)),
  "Calls/s": (node: Node) => node.load.callsPerSecond,
  Latency: (node: Node) => node.load.latencyMicros,
  Replicas: (node: Node) => node.replicas,
  Gain: (node: Node) => node.gain,
  Space: (node: Node) =>
    ratio(
      sum(node.tiers, (tier) => tier.usedBytes),
      sum(node.tiers, (tier) => tier.capacityBytes),
    ),
};

export function Nodes({ nodes, tiers }: { nodes: Node[]; tiers: string[] }) {
  const [filter, setFilter] = useState("");
  const [order, setOrder] = useState<keyof typeof orders>("State");
  const [wantedFrom, setFrom] = useState(0);
  const words = filter.toLowerCase().split(/\s+/);
  const matching = nodes
    .filter((node) => words.every((word) => `${node.name} ${node.zone} ${node.state}`.toLowerCase().includes(word)))
    .sort((a, b) => collator.compare(a.name, b.name));
  const from = wantedFrom < matching.length ? wantedFrom : 0;
  const listed = matching.toSorted((a, b) => orders[order](b) - orders[order](a)).slice(from, from + pageSize);

  const column = (name: keyof typeof orders, style = "") => (
    <th class={style} aria-sort={name !== order ? undefined : name === "Node" ? "ascending" : "descending"}>
      <button onClick={() => (setOrder(name), setFrom(0))}>{name}</button>
    </th>
  );
  const search = (
    <input
      type="search"
      placeholder="Name, zone or state"
      aria-label="Filter nodes by name, zone or state"
      value={filter}
      onInput={(event) => (setFilter(event.currentTarget.value), setFrom(0))}
    />
  );
  return (
    <Card title="Nodes" span={8} aside={nodes.length > 0 && search}>
      {nodes.length > pageSize && matching.length > 0 && <NodeMap nodes={matching} />}
      {matching.length === 0 ? (
        <Empty
          text={nodes.length > 0 ? "No node matches." : "No node has joined yet. Start `kaiso-agent`, and it appears here."}
        />
      ) : (
        <Table label="Nodes">
          <thead>
            <tr>
              {column("Node")}
              {column("State")}
              {column("Calls/s", "number")}
              {column("Latency", "number minor")}
              {column("Replicas", "number minor")}
              {column("Gain", "number minor")}
              {column("Space", "meters")}
            </tr>
          </thead>
          <tbody>
            {listed.map((node) => (
              <tr key={node.id}>
                <th scope="row" class="name">
                  <a href={nodeLink(node.id)}>{node.name}</a> <span class="muted minor">{node.zone}</span>
                </th>
                <td>
                  <NodeBadge node={node} />
                </td>
                <td class="number">{count(node.load.callsPerSecond)}</td>
                <td class="number minor">{node.load.latencyMicros > 0 ? latency(node.load.latencyMicros) : "–"}</td>
                <td class="number minor">{count(node.replicas)}</td>
                <td class="number minor">{gain(node.gain)}</td>
                <td class="meters">
                  {node.tiers.map((tier) => (
                    <TierMeter tier={tier} color={tierColor(tiers.indexOf(tier.name))} />
                  ))}
                </td>
              </tr>
            ))}
          </tbody>
        </Table>
      )}
      <Pager from={from} size={pageSize} total={matching.length} go={setFrom} />
    </Card>
  );
}

/** It is for the eye and the pointer. The table has the same for a keyboard, without a thousand stops. */
function NodeMap({ nodes }: { nodes: Node[] }) {
  const busiest = Math.max(...nodes.map((node) => node.load.callsPerSecond));
  return (
    <figure class="node-map" aria-hidden="true">
      <div>
        {nodes.map((node) => (
          <a
            key={node.id}
            href={nodeLink(node.id)}
            tabIndex={-1}
            class={severityOf(node)}
            style={{ "--load": ratio(node.load.callsPerSecond, busiest).toFixed(2) }}
            title={`${node.name}: ${node.state}, ${count(node.load.callsPerSecond)} calls/s`}
          />
        ))}
      </div>
      <figcaption>{plural(nodes.length, "node")} by name. The deeper the green, the busier.</figcaption>
    </figure>
  );
}
