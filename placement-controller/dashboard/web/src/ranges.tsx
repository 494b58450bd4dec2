// Where a node's reads fall along each keyspace's keys.

import type { RangeHeat } from "./api";
import { count, extent, percent, ratio } from "./format";
import { Card, Empty } from "./parts";

export function Ranges({ heat }: { heat: RangeHeat[] }) {
  return (
    <Card title="Reads along the keys" aside={<span>Reads of tables, by sixteenths of the bytes in key order</span>}>
      {heat.length === 0 ? (
        <Empty text="No table has been read lately." />
      ) : (
        <dl class="rows ranges">
          {heat.map(({ keyspace, readsPerSecond, shares }) => {
            const peak = Math.max(...shares);
            const hottest = `${percent(peak)} fall on part ${shares.indexOf(peak) + 1} of ${shares.length}`;
            return (
              <>
                <dt>
                  {keyspace}, {count(readsPerSecond)} reads/s
                </dt>
                <dd>
                  <div role="img" aria-label={hottest}>
                    {shares.map((share) => (
                      <i style={{ "--heat": extent(ratio(share, peak)) }} title={percent(share)} />
                    ))}
                  </div>
                </dd>
              </>
            );
          })}
        </dl>
      )}
    </Card>
  );
}
