// Each device's concurrency curves, with the present load on them.

import type { Curve, Point, TierDetail } from "./api";
import { bytes, compact, decimal, percent, ratio } from "./format";
import { Badge, Card, Empty, Swatch } from "./parts";

const box = { width: 280, height: 132, left: 42, right: 270, top: 14, bottom: 114 };

export function Devices({ tiers, colorOf }: { tiers: TierDetail[]; colorOf: (tier: string) => string }) {
  return (
    <Card title="Devices" aside={<span>Speed by concurrent callers, as profiled. The ring is the load now</span>}>
      <div class="devices">
        {tiers.flatMap((tier) =>
          tier.devices.map((device) => (
            <article key={device.path} style={{ "--color": colorOf(tier.name) }}>
              <h3>
                <Swatch color={colorOf(tier.name)} />
                {tier.name} <code>{device.path}</code>
                {device.state !== "active" && (
                  <Badge severity={device.state === "draining" ? "info" : "warning"} text={device.state} />
                )}
              </h3>
              <ul class="facts">
                <li>
                  {bytes(device.usedBytes)} of {bytes(device.capacityBytes)}
                </li>
                {[tier.driver, tier.role === "cache" && "cache only", tier.volatile && "volatile", ...device.notes].map(
                  (fact) => fact && <li>{fact}</li>,
                )}
              </ul>
              {device.reads.points.length + device.writes.points.length === 0 ? (
                <Empty text="Not measured yet. `kaiso profile` does that." />
              ) : (
                <div class="curves">
                  <CurveFigure curve={device.reads} work="Reads" callers="readers" />
                  <CurveFigure curve={device.writes} work="Writes" callers="writers" limit={tier.writerLimit} />
                </div>
              )}
            </article>
          )),
        )}
      </div>
    </Card>
  );
}

function CurveFigure({ curve, work, callers, limit = 0 }: { curve: Curve; work: string; callers: string; limit?: number }) {
  const { points, now } = curve;
  const peak = Math.max(0, ...points.map((point) => point.opsPerSecond));
  const widest = Math.max(1, now.callers, limit, ...points.map((point) => point.callers));
  // Each doubling takes one step, and so does the way from 0 to 1.
  const steps = (n: number) => (n < 1 ? n : 1 + Math.log2(n));
  const x = (n: number) => box.left + (box.right - box.left) * ratio(steps(n), steps(widest));
  const y = (ops: number) => box.bottom - (box.bottom - box.top) * ratio(ops, Math.max(peak, now.opsPerSecond));
  const at = (point: Point) => `${x(point.callers)},${y(point.opsPerSecond)}`;
  const line = [`${x(0)},${y(0)}`, ...points.map(at)].join(" ");
  const load = `${decimal(now.callers)} ${callers}, ${percent(ratio(now.opsPerSecond, peak))} of its best`;
  return (
    <figure class="curve">
      <figcaption>
        {work} of {bytes(curve.opBytes)} a second <span class="muted">Now {load}</span>
      </figcaption>
      <svg viewBox={`0 0 ${box.width} ${box.height}`} role="img" aria-label={`At best ${compact(peak)} a second`}>
        {[0, peak / 2, peak].map((ops) => (
          <>
            <line class="grid" x1={box.left} x2={box.right} y1={y(ops)} y2={y(ops)} />
            <text x={box.left - 7} y={y(ops) + 4} text-anchor="end">
              {compact(ops)}
            </text>
          </>
        ))}
        <polygon points={`${line} ${x(points.at(-1)?.callers ?? 0)},${y(0)}`} />
        <polyline points={line} />
        {points.map((point) => (
          <>
            <circle cx={x(point.callers)} cy={y(point.opsPerSecond)} r="2.5">
              <title>{`${point.callers} ${callers}: ${compact(point.opsPerSecond)} a second`}</title>
            </circle>
            {Number.isInteger(Math.log2(point.callers)) && (
              <text x={x(point.callers)} y={box.height - 3} text-anchor="middle">
                {point.callers}
              </text>
            )}
          </>
        ))}
        {limit > 0 && (
          <>
            <line class="limit" x1={x(limit)} x2={x(limit)} y1={box.top} y2={box.bottom} />
            <text x={Math.min(x(limit), box.right - 12)} y={box.top - 5} text-anchor="middle">
              limit {limit}
            </text>
          </>
        )}
        <circle class="now" cx={x(now.callers)} cy={y(now.opsPerSecond)} r="5" />
      </svg>
    </figure>
  );
}
