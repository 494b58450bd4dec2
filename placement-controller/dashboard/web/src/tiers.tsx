// Where the data lies, and what the fast tiers buy.

import type { Tier } from "./api";
import { bytes, gain, percent, ratio, sum, tierColor } from "./format";
import { Card, Empty, Meter, Swatch, Table } from "./parts";

const stored = (tier: Tier) => tier.tableBytes + tier.cacheBytes;
const served = (tier: Tier) => tier.readsPerSecond;

export function TierMeter({ tier, color }: { tier: Tier; color: string }) {
  const share = (part: number) => ratio(part, tier.capacityBytes);
  const title = `${tier.name}: ${bytes(tier.usedBytes)} of ${bytes(tier.capacityBytes)}`;
  return (
    <Meter
      share={share(Math.max(tier.usedBytes - tier.cacheBytes, 0))}
      paler={share(tier.cacheBytes)}
      color={color}
      title={title}
    />
  );
}

export function Tiers({ tiers, migrating }: { tiers: Tier[]; migrating: number }) {
  return (
    <Card title="Where the data lies" span={8} aside={migrating > 0 && <span>{bytes(migrating)}/s moving between tiers</span>}>
      {tiers.length === 0 ? (
        <Empty text="No node has reported its tiers yet." />
      ) : (
        <>
          <Table label="Tiers, fastest first">
            <thead>
              <tr>
                <th>Tier</th>
                <th class="grow">Space</th>
                <th class="number">Used</th>
                <th class="number">Capacity</th>
                <th class="number minor">Tables</th>
                <th class="number minor">Cached copies</th>
              </tr>
            </thead>
            <tbody>
              {tiers.map((tier, place) => (
                <tr key={tier.name}>
                  <th scope="row">
                    <Swatch color={tierColor(place)} />
                    {tier.name}
                  </th>
                  <td>
                    <TierMeter tier={tier} color={tierColor(place)} />
                  </td>
                  <td class="number">{bytes(tier.usedBytes)}</td>
                  <td class="number">{bytes(tier.capacityBytes)}</td>
                  <td class="number minor">{bytes(tier.tableBytes)}</td>
                  <td class="number minor">{bytes(tier.cacheBytes)}</td>
                </tr>
              ))}
            </tbody>
          </Table>
          <dl class="shares">
            <Shares label="Share of data" tiers={tiers} figure={stored} none="No table has been written yet" />
            <Shares label="Share of reads" tiers={tiers} figure={served} none="No read is reaching a device" />
          </dl>
        </>
      )}
    </Card>
  );
}

function Shares({ label, tiers, figure, none }: { label: string; tiers: Tier[]; figure: (tier: Tier) => number; none: string }) {
  const all = sum(tiers, figure);
  return (
    <>
      <dt>{label}</dt>
      <dd>
        {all === 0 && <div class="none">{none}</div>}
        {tiers.map((tier, place) => {
          const share = ratio(figure(tier), all);
          return (
            share > 0 && (
              <div
                key={tier.name}
                style={{ flexGrow: String(share), background: tierColor(place) }}
                title={`${tier.name} ${percent(share)}`}
              >
                <span class="tier">{tier.name} </span>
                <span>{percent(share)}</span>
              </div>
            )
          );
        })}
      </dd>
    </>
  );
}

/** Every tier but the slowest counts as fast. */
export function Worth({ tiers, times }: { tiers: Tier[]; times: number }) {
  const fast = tiers.slice(0, -1);
  const share = (figure: (tier: Tier) => number) =>
    sum(tiers, figure) > 0 ? percent(sum(fast, figure) / sum(tiers, figure)) : "–";
  return (
    <Card title="What the fast tiers buy" span={4}>
      {fast.length === 0 ? (
        <Empty text="That takes two tiers or more." />
      ) : (
        <div class="worth">
          <p>
            {times > 0 && <strong>{gain(times)}</strong>}
            {times > 0
              ? `the throughput of ${tiers.at(-1)?.name} alone under this load, as the cost model predicts it`
              : "The cost model predicts the gain once devices are measured and have had a load"}
          </p>
          <dl class="tallies">
            <div>
              <dt>of device reads</dt>
              <dd>{share(served)}</dd>
            </div>
            <div>
              <dt>of the data</dt>
              <dd>{share(stored)}</dd>
            </div>
            <div>
              <dt>of the capacity</dt>
              <dd>{share((tier) => tier.capacityBytes)}</dd>
            </div>
          </dl>
        </div>
      )}
    </Card>
  );
}
