import type { Fleet, FleetPage } from "./api";
import { bytes, count, plural, sum } from "./format";
import { useLive } from "./live";
import { Nodes } from "./nodes";
import { Events, Findings, isWrong, Mark } from "./parts";
import { Tiers, Worth } from "./tiers";
import { Trends } from "./trend";
import { Heading, View } from "./view";

const verdicts = { ok: "Healthy", info: "Healthy", warning: "Needs attention", critical: "Needs action now" };

export function FleetView() {
  return (
    <View live={useLive<FleetPage>("fleet")}>
      {({ fleet, trail }) => (
        <>
          <Heading title="Fleet" facts={[fleet.clusterId && `cluster ${fleet.clusterId}`]} />
          <Verdict fleet={fleet} />
          <Trends trail={trail} tiers={fleet.tiers.map((tier) => tier.name)} />
          <Tiers tiers={fleet.tiers} migrating={fleet.load.migratedBytesPerSecond} />
          <Worth tiers={fleet.tiers} times={fleet.gain} />
          <Nodes nodes={fleet.nodes} tiers={fleet.tiers.map((tier) => tier.name)} />
          <Events events={trail.events} />
        </>
      )}
    </View>
  );
}

function Verdict({ fleet }: { fleet: Fleet }) {
  const { nodes, nodesUp, shards, keyspaces } = fleet;
  const severity = isWrong(fleet.health) ? fleet.health : "ok";
  const tally = (label: string, figure: string, wrong = false) => (
    <div class={wrong ? "wrong" : undefined}>
      <dt>{label}</dt>
      <dd>{figure}</dd>
    </div>
  );
  return (
    <section class={`card verdict ${severity}`} aria-label="Health">
      <header>
        <h2 aria-live="polite">
          <Mark severity={severity} />
          {verdicts[fleet.health]}
        </h2>
        <dl class="tallies">
          {tally("Nodes up", `${count(nodesUp)} of ${count(nodes.length)}`, nodesUp < nodes.length)}
          {tally("Shards serving", `${count(shards.total - shards.leaderless)} of ${count(shards.total)}`, shards.leaderless > 0)}
          {tally("Shards degraded", count(shards.degraded), shards.degraded > 0)}
          {tally(`In ${plural(keyspaces.length, "keyspace")}`, bytes(sum(keyspaces, (keyspace) => keyspace.bytes)))}
        </dl>
      </header>
      <Findings notes={fleet.findings} />
    </section>
  );
}
