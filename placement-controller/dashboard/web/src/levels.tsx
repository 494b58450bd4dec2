// The picture of a node's levels on its tiers.

import type { Scheme, TierDetail } from "./api";
import { bytes, extent, plural, ratio } from "./format";
import { Card, Empty, Swatch, Table } from "./parts";
import { TierMeter } from "./tiers";

const levels = [0, 1, 2, 3, 4, 5, 6];

interface Cell {
  size: number;
  /** The scheme sends it to this tier. */
  planned: boolean;
  title?: string;
}

function cellsOf(tier: TierDetail, scheme: Scheme): Cell[] {
  return [
    { size: tier.logBytes, planned: scheme.logTier === tier.name },
    ...levels.map((level) => ({
      size: tier.levelBytes[level] ?? 0,
      planned: scheme.levelTiers[level] === tier.name,
      title: plural(tier.levelFiles[level] ?? 0, "table"),
    })),
    { size: tier.cacheBytes, planned: tier.cacheLimit > 0, title: `Up to ${bytes(tier.cacheLimit)}` },
  ];
}

export function Levels({ tiers, scheme, colorOf }: { tiers: TierDetail[]; scheme: Scheme; colorOf: (tier: string) => string }) {
  const largest = Math.max(0, ...tiers.flatMap((tier) => cellsOf(tier, scheme).map((cell) => cell.size)));
  return (
    <Card title="Levels on tiers" span={8} aside={<span>An outline marks where the scheme puts each</span>}>
      {tiers.length === 0 ? (
        <Empty text="The node has not reported its tiers yet." />
      ) : (
        <Table label="Bytes by tier and level">
          <thead>
            <tr class="levels">
              {["Tier", "Log", ...levels.map((level) => `L${level}`), "Cache"].map((name) => (
                <th>{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>
            {tiers.map((tier) => (
              <tr key={tier.name} class="levels" style={{ "--color": colorOf(tier.name) }}>
                <th scope="row">
                  <Swatch color={colorOf(tier.name)} />
                  {tier.name}
                  <TierMeter tier={tier} color={colorOf(tier.name)} />
                  <span class="muted">
                    {bytes(tier.usedBytes)} of {bytes(tier.capacityBytes)}
                  </span>
                </th>
                {cellsOf(tier, scheme).map(({ size, planned, title }) => (
                  <td>
                    <div class={planned ? "level planned" : "level"} title={title}>
                      {/* Levels differ tenfold, so on a straight scale only the last would show. */}
                      <i style={{ "--fill": extent(Math.sqrt(ratio(size, largest))) }} />
                      <span>{size > 0 && bytes(size)}</span>
                      {planned && <span class="unseen">planned</span>}
                    </div>
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </Table>
      )}
    </Card>
  );
}
