// What every view has: its states while loading, signed out or cut off, and its heading.

import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { clock } from "./format";
import { type Failure, type Live, mayPass, token } from "./live";

export function View<Page>({ live, children }: { live: Live<Page>; children: (page: Page) => ComponentChildren }) {
  const { page, failure, unixSeconds = 0 } = live;
  if (failure?.status === 401) return <SignIn failure={failure} />;
  if (page) {
    return (
      <>
        {failure && (
          <p class="cut-off" role="alert">
            <strong>These figures are from {clock(unixSeconds)}:</strong> {failure.message}. Trying again.
          </p>
        )}
        <div class={failure ? "view stale" : "view"}>{children(page)}</div>
      </>
    );
  }
  if (failure) {
    const title = mayPass(failure) ? "Waiting for the controller" : failure.status === 403 ? "No access" : "Not found";
    return (
      <Notice title={title}>
        <Prose text={failure.message} />
      </Notice>
    );
  }
  return (
    <div class="loading" role="status" aria-label="Loading">
      {[0, 1, 2, 3].map(() => (
        <div class="card" />
      ))}
    </div>
  );
}

export function Notice({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <section class="card notice" role="alert">
      <h1>{title}</h1>
      <p>{children}</p>
      <p>
        <a href="#/">Fleet</a> · <a href="#/keyspaces">Keyspaces</a>
      </p>
    </section>
  );
}

function SignIn({ failure }: { failure: Failure }) {
  useEffect(() => document.getElementById("token")?.focus(), []);
  return (
    <form
      class="card notice"
      onSubmit={(event) => {
        event.preventDefault();
        token.set(String(new FormData(event.currentTarget).get("token")).trim());
      }}
    >
      <h1>Sign in</h1>
      <p>
        <Prose text="Give a token from `kaiso token create`. It stays in this tab, until you close it or sign out." />
      </p>
      <label for="token">Token</label>
      <input id="token" name="token" type="password" required pattern="\s*[!-~]{1,256}\s*" title="One word" autocomplete="off" />
      {token.get() && (
        <p class="refused" role="alert">
          <Prose text={failure.message} />
        </p>
      )}
      <button class="primary">Sign in</button>
    </form>
  );
}

/** Text from the controller, which puts commands between backticks. */
export function Prose({ text }: { text: string }) {
  return <>{text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? <code>{part}</code> : part))}</>;
}

export function Heading({ title, children, facts }: { title: string; children?: ComponentChildren; facts: string[] }) {
  useEffect(() => void (document.title = `${title} · Kaiso`), [title]);
  return (
    <header class="heading">
      <h1>{title}</h1>
      {children}
      <ul class="facts">{facts.map((fact) => fact && <li>{fact}</li>)}</ul>
    </header>
  );
}
