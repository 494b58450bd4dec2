// Heat along a keyspace's key range.

import { useState } from "preact/hooks";
import type { Span } from "./api";
import { bytes, compact, count, extent, percent, plural, ratio, sum } from "./format";
import { Card, Empty } from "./parts";

/** The keyboard has one stop here, and arrow keys go along the range. `show` lists shards from one on. */
export function Heat({ spans, show }: { spans: Span[]; show: (first: number) => void }) {
  const [pointed, pointAt] = useState<number | null>(null);
  // Spans differ by a shard in length, which must not pass for heat.
  const heat = (span: Span) => span.callsPerSecond / span.shards;
  const peak = Math.max(0, ...spans.map(heat));
  const at = pointed !== null && pointed < spans.length ? pointed : spans.findIndex((span) => heat(span) === peak);
  const chosen = spans[at];
  const calls = sum(spans, (span) => span.callsPerSecond);
  const figures = (span: Span) =>
    `${count(span.callsPerSecond)} calls/s (${percent(ratio(span.callsPerSecond, calls))}), ${bytes(span.bytes)} in ${plural(span.shards, "shard")}`;
  const bound = (key: string, open: string) => (key ? <code>{key}</code> : open);

  function onKeyDown(event: KeyboardEvent) {
    const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: spans.length - 1 }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    (event.currentTarget as HTMLElement).querySelectorAll("button")[to]?.focus();
  }
  return (
    <Card title="Heat along the key range" aside={<span>Calls a second for each shard, in key order</span>}>
      {chosen ? (
        <>
          <div
            class="heat"
            role="toolbar"
            aria-label="Parts of the key range"
            onKeyDown={onKeyDown}
            onMouseLeave={() => pointAt(null)}
          >
            {spans.map((span, i) => (
              <button
                class={`${span.health} ${i === at ? "chosen" : ""}`}
                style={{ "--heat": extent(ratio(heat(span), peak)), flexGrow: String(span.shards) }}
                tabIndex={i === at ? 0 : -1}
                aria-label={`From ${span.start || "the start"}: ${figures(span)}`}
                onMouseEnter={() => pointAt(i)}
                onFocus={() => pointAt(i)}
                onClick={() => show(span.first)}
              >
                <i />
                <span>{span.callsPerSecond > 0 && compact(heat(span))}</span>
              </button>
            ))}
          </div>
          <p class="readout">
            {pointed === null && peak === 0 ? (
              <span class="muted">No shard is getting calls.</span>
            ) : (
              <>
                <strong>{pointed === null ? "Hottest" : "Range"}</strong> {bound(chosen.start, "the start")} to{" "}
                {bound(chosen.end, "the end")}: {figures(chosen)}
              </>
            )}
          </p>
        </>
      ) : (
        <Empty text="It has no shards yet." />
      )}
    </Card>
  );
}
