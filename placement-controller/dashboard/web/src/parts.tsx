// The pieces that the views share.

import type { ComponentChildren } from "preact";
import type { Event, Note, Severity } from "./api";
import { count, extent, moment } from "./format";
import { Prose } from "./view";

export const nodeLink = (id: string) => `#/nodes/${encodeURIComponent(id)}`;
export const keyspaceLink = (id: number) => `#/keyspaces/${id}`;
export const isWrong = (severity: Severity) => severity === "warning" || severity === "critical";

interface CardProps {
  title: string;
  /** Of 12 columns, on a wide screen. */
  span?: 4 | 8 | 12;
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ title, span = 12, aside, children }: CardProps) {
  return (
    <section class={`card span-${span}`} aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  );
}

export const Empty = ({ text }: { text: string }) => (
  <p class="empty">
    <Prose text={text} />
  </p>
);

/** Its shape says as much as its colour. */
export const Mark = ({ severity }: { severity: Severity }) => (
  <span class={`mark ${severity}`} role="img" aria-label={severity} />
);

export const Badge = ({ severity, text }: { severity: Severity; text: string }) => (
  <span class={`badge ${severity}`}>{text}</span>
);

export const Swatch = ({ color }: { color: string }) => <span class="swatch" style={{ background: color }} />;

/** A bar, of which the second part is paler. */
export function Meter({ share, paler = 0, color, title }: { share: number; paler?: number; color: string; title?: string }) {
  return (
    <span class="meter" style={{ color }} title={title}>
      <span style={{ width: extent(share) }} />
      <span class="paler" style={{ width: extent(paler) }} />
    </span>
  );
}

/** A wide table scrolls by itself, and a keyboard can reach it to do so. */
export const Table = ({ label, children }: { label: string; children: ComponentChildren }) => (
  <div class="scroller" tabIndex={0} role="group" aria-label={label}>
    <table>{children}</table>
  </div>
);

export function Pager({ from, size, total, go }: { from: number; size: number; total: number; go: (from: number) => void }) {
  // A disabled button would drop the keyboard's focus.
  const button = (label: string, to: number, possible: boolean) => (
    <button aria-disabled={!possible} onClick={() => possible && go(to)}>
      {label}
    </button>
  );
  return total <= size && from === 0 ? null : (
    <nav class="pager" aria-label="Pages">
      <span aria-live="polite">
        {count(from + 1)}–{count(Math.min(from + size, total))} of {count(total)}
      </span>
      {button("Previous", Math.max(from - size, 0), from > 0)}
      {button("Next", from + size, from + size < total)}
    </nav>
  );
}

function NoteText({ note }: { note: Note }) {
  const href = note.nodeId ? nodeLink(note.nodeId) : note.keyspaceId ? keyspaceLink(note.keyspaceId) : location.hash;
  const text = <Prose text={note.text} />;
  return (
    <span class="sentence">
      {href === location.hash ? text : <a href={href}>{text}</a>}
      {note.more && <span class="muted"> (and {count(note.more)} more like it)</span>}
    </span>
  );
}

/** What is wrong is in plain view, and the rest folded away. */
export function Findings({ notes }: { notes: Note[] }) {
  const list = (some: Note[]) => (
    <ul class="findings">
      {some.map((note) => (
        <li>
          <Mark severity={note.severity} />
          <div>
            <NoteText note={note} />
            {note.advice && (
              <span class="sentence muted">
                <Prose text={note.advice} />
              </span>
            )}
          </div>
        </li>
      ))}
    </ul>
  );
  const wrong = notes.filter((note) => isWrong(note.severity));
  const rest = notes.filter((note) => !isWrong(note.severity));
  return (
    <>
      {wrong.length > 0 && list(wrong)}
      {rest.length > 0 && (
        <details>
          <summary>{rest.length === 1 ? "1 note" : `${rest.length} notes`}</summary>
          {list(rest)}
        </details>
      )}
    </>
  );
}

export function Events({ events }: { events: Event[] }) {
  return (
    <Card title="Recent events" span={4}>
      {events.length === 0 ? (
        <Empty text="Nothing has happened since this controller started." />
      ) : (
        <ol class="events" tabIndex={0} aria-label="Events, newest first">
          {events.map((event) => (
            <li key={event.unixSeconds + event.text}>
              <time>{moment(event.unixSeconds)}</time>
              <Mark severity={event.severity} />
              <NoteText note={event} />
            </li>
          ))}
        </ol>
      )}
    </Card>
  );
}
