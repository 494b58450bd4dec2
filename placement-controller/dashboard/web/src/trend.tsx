// Charts of recent history.

import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import type { Trail } from "./api";
import { clock, compact, count, latency, tierColor } from "./format";
import { Card, Swatch } from "./parts";

const height = 116;
const leastSpanSeconds = 60;

interface Series {
  label: string;
  color: string;
  /** They end with the last of the times. */
  values: (number | null)[];
}

interface TrendProps {
  title: string;
  times: number[];
  series: Series[];
  figure: (value: number) => string;
  tick: (value: number) => string;
}

/** A canvas cannot read the style sheet's variables, so an element does that for it. */
function resolve(box: HTMLElement, color: string, opacity = 1): string {
  box.style.color = color;
  return getComputedStyle(box).color.replace(/^rgb\((.*)\)$/, `rgba($1, ${opacity})`);
}

function optionsFor(box: HTMLElement, { series, tick }: TrendProps, pointAt: (index: number | null) => void): uPlot.Options {
  const axis = {
    stroke: () => resolve(box, "var(--muted)"),
    font: `11px ${getComputedStyle(box).fontFamily}`,
    ticks: { show: false },
  };
  const time = (at: number, step: number) => clock(at).slice(0, step < 60 ? 8 : 5);
  return {
    width: box.clientWidth,
    height,
    padding: [8, 4, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { size: 6 } },
    scales: {
      x: { range: (_, first, last) => [Math.min(first, last - leastSpanSeconds), last] },
      y: { range: (_, _least, most) => [0, most > 0 ? 1.1 * most : 1] },
    },
    axes: [
      {
        ...axis,
        size: 22,
        space: 90,
        grid: { show: false },
        values: (_, at, _axis, _space, step) => at.map((t) => time(t, step)),
      },
      {
        ...axis,
        size: 50,
        space: 22,
        grid: { stroke: () => resolve(box, "var(--line)"), width: 1 },
        // With nothing to show, the scale ends at 1, which means nothing.
        values: (plot, at) => at.map((value) => (value > 0 && plot.scales.y?.max === 1 ? "" : tick(value))),
      },
    ],
    series: [
      {},
      ...series.map(({ color }) => ({
        width: 1.5,
        points: { show: false },
        stroke: () => resolve(box, color),
        fill: () => resolve(box, color, 0.1),
      })),
    ],
    hooks: { setCursor: [(plot) => pointAt(plot.cursor.idx ?? null)] },
  };
}

/** Its figures are the latest, or those under the pointer. */
export function Trend(props: TrendProps) {
  const { title, times, series, figure } = props;
  const box = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot | null>(null);
  const [pointed, pointAt] = useState<number | null>(null);
  const columns = series.map(({ values }) => [...Array<null>(times.length - values.length).fill(null), ...values]);

  useEffect(() => {
    const element = box.current!;
    const made = (plot.current = new uPlot(optionsFor(element, props, pointAt), [times, ...columns], element));
    const sizes = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height }));
    const repaint = () => made.redraw(false);
    sizes.observe(element);
    addEventListener("themechange", repaint);
    return () => {
      removeEventListener("themechange", repaint);
      sizes.disconnect();
      made.destroy();
    };
  }, [series.map(({ label, color }) => label + color).join()]);
  useEffect(() => plot.current?.setData([times, ...columns]), [times]);

  const at = pointed ?? times.length - 1;
  const peak = Math.max(0, ...columns.flat().map(Number));
  return (
    <Card title={title} span={4} aside={pointed !== null && <time>{clock(times[at] ?? 0)}</time>}>
      <p class="figures">
        {series.map(({ label, color }, i) => {
          const value = columns[i]?.[at] ?? null;
          return (
            <span>
              <strong>{value === null ? "–" : figure(value)}</strong>
              {series.length > 1 && <Swatch color={color} />}
              {label}
            </span>
          );
        })}
      </p>
      <div class="trend" ref={box} role="img" aria-label={`Since ${clock(times[0] ?? 0)}, with a peak of ${figure(peak)}`} />
    </Card>
  );
}

export function Throughput({ trail }: { trail: Trail }) {
  const series = [{ label: "calls/s", color: "var(--accent)", values: trail.callsPerSecond }];
  return <Trend title="Throughput" times={trail.unixSeconds} series={series} figure={count} tick={compact} />;
}

/** The three charts of the fleet, or of a node. `tiers` are the fleet's. */
export function Trends({ trail, tiers }: { trail: Trail; tiers: string[] }) {
  // With no calls there is no latency, which is not a latency of 0.
  const mean = [{ label: "mean", color: "var(--accent)", values: trail.latencyMicros.map((micros) => micros || null) }];
  const byTier = new Map(Object.entries(trail.readsByTier));
  const reads = tiers.flatMap((label, place) => {
    const values = byTier.get(label);
    return values ? [{ label, color: tierColor(place), values }] : [];
  });
  return (
    <>
      <Throughput trail={trail} />
      <Trend title="Latency" times={trail.unixSeconds} series={mean} figure={latency} tick={(at) => (at ? latency(at) : "0")} />
      <Trend
        title="Device reads a second"
        times={trail.unixSeconds}
        series={reads}
        figure={(n) => compact(Math.round(n))}
        tick={compact}
      />
    </>
  );
}
