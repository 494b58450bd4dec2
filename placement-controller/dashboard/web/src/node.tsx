import type { Explanation, Moves, NodePage } from "./api";
import { Devices } from "./devices";
import { bytes, count, gain, moment, plural, tierColor } from "./format";
import { Levels } from "./levels";
import { useLive } from "./live";
import { NodeBadge } from "./nodes";
import { Badge, Card, Empty, Events, Findings, Swatch } from "./parts";
import { Ranges } from "./ranges";
import { Trends } from "./trend";
import { Heading, Prose, View } from "./view";

export function NodeView({ id }: { id: string }) {
  return (
    <View live={useLive<NodePage>(`nodes/${id}`)}>
      {(page) => {
        const { node } = page;
        const colorOf = (tier: string) => tierColor(page.fleetTiers.indexOf(tier));
        const facts = [
          node.state === "down" ? "figures as last seen" : "",
          page.endpoint,
          node.zone,
          `${plural(node.replicas, "replica")} of ${bytes(page.replicaBytes)}`,
          `leads ${count(node.leaders)}`,
          ...Object.entries(page.labels).map((label) => label.join("=")),
        ];
        return (
          <>
            <Heading title={node.name} facts={facts}>
              <NodeBadge node={node} />
            </Heading>
            {page.findings.length > 0 && (
              <section class={`card verdict ${node.health}`} aria-label="Health">
                <Findings notes={page.findings} />
              </section>
            )}
            <Trends trail={page.trail} tiers={page.fleetTiers} />
            <Levels tiers={page.tiers} scheme={page.scheme} colorOf={colorOf} />
            <Migrations moves={page.moves} rate={node.load.migratedBytesPerSecond} colorOf={colorOf} />
            <Ranges heat={page.rangeHeats} />
            <Devices tiers={page.tiers} colorOf={colorOf} />
            <Scheme page={page} />
            <Events events={page.trail.events} />
          </>
        );
      }}
    </View>
  );
}

function Migrations({ moves, rate, colorOf }: { moves: Moves; rate: number; colorOf: (tier: string) => string }) {
  const tier = (name: string) => (
    <span>
      <Swatch color={colorOf(name)} />
      {name}
    </span>
  );
  return (
    <Card title="Migrations in flight" span={4} aside={rate > 0 && <span>{bytes(rate)}/s</span>}>
      {moves.inFlight.length === 0 ? (
        <Empty text="No table is moving." />
      ) : (
        <ul class="moves">
          {moves.inFlight.map((move) => (
            <li>
              {tier(move.from)} → {tier(move.to)}
              <span class="muted">
                {bytes(move.bytes)} of L{move.level}
                {move.cacheFill && ", to cache"}
              </span>
            </li>
          ))}
        </ul>
      )}
      <p class="muted">
        Since the agent started: {plural(moves.migrations, "migration")} of {bytes(moves.migratedBytes)},{" "}
        {plural(moves.cacheFills, "cache fill")}, and {plural(moves.spills, "spill")} for lack of room.
      </p>
    </Card>
  );
}

function Scheme({ page: { node, scheme, explanation } }: { page: NodePage }) {
  const pending = scheme.wantedVersion > node.schemeVersion && (
    <Badge severity="info" text={`${scheme.wantedVersion} is pending`} />
  );
  const row = (label: string, ...lines: string[]) =>
    lines[0] && (
      <>
        <dt>{label}</dt>
        <dd>
          {lines.map((line) => (
            <span class="sentence">
              <Prose text={line} />
            </span>
          ))}
        </dd>
      </>
    );
  return (
    <Card title={`Scheme ${node.schemeVersion}`} span={8} aside={pending}>
      <dl class="rows">
        {row("Chosen by", scheme.reason)}
        {row("Policy", scheme.policy)}
        {node.gain > 0 && row("Gain", `${gain(node.gain)} the throughput of the slowest tier alone, as predicted`)}
        {explanation && (
          <>
            {row("Throughput", throughput(explanation))}
            {row("Planner's view", ...explanation.reasons)}
            {row("Next", explanation.next)}
          </>
        )}
      </dl>
      {explanation ? (
        <ol class="changes" aria-label="Schemes, newest first">
          {explanation.changes.map((change) => (
            <li key={change.version}>
              <time>{moment(change.unixSeconds)}</time>
              <span>
                Scheme {change.version}: {change.cause}
                {change.verdict && <span class="sentence muted">{change.verdict}</span>}
              </span>
              <Badge
                severity={change.outcome === "rolled back" ? "warning" : change.outcome === "kept" ? "ok" : "info"}
                text={change.outcome}
              />
            </li>
          ))}
        </ol>
      ) : (
        <p class="muted">The planner's view and the earlier schemes are for the cluster's admins.</p>
      )}
    </Card>
  );
}

function throughput({ measured, predicted, bound }: Explanation): string {
  const limit = predicted > 0 ? `, of ${count(predicted)} predicted; bound by ${bound}` : "";
  return `${count(measured)} keys/s measured${limit}`;
}
