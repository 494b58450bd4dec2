// Polls the controller, and keeps the token. That stays in the tab's own storage: a cookie would also go to the host's other ports.

import { useEffect, useState } from "preact/hooks";

const pollMillis = 2000;
const timeoutMillis = 15_000;
const tokenKey = "kaiso-token";

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set(value: string | null) {
    if (value === null) sessionStorage.removeItem(tokenKey);
    else sessionStorage.setItem(tokenKey, value);
    location.reload();
  },
};

export interface Failure {
  /** HTTP's, or 0 if there was no answer. */
  status: number;
  message: string;
}

export interface Live<Page> {
  /** The last that came, and when. It outlasts a failure that may pass. */
  page?: Page;
  unixSeconds?: number;
  failure?: Failure;
}

async function ask<Page>(path: string): Promise<Live<Page>> {
  const secret = token.get();
  try {
    const response = await fetch(`api/${path}`, {
      headers: secret ? { Authorization: `Bearer ${secret}` } : {},
      signal: AbortSignal.timeout(timeoutMillis),
    });
    const text = await response.text();
    if (!response.ok) return { failure: { status: response.status, message: text.trim() } };
    // Go writes an empty list as null.
    return { page: JSON.parse(text, (_, value: unknown) => value ?? []) as Page, unixSeconds: Date.now() / 1000 };
  } catch {
    return { failure: { status: 0, message: "the controller does not answer; agents serve keys without it" } };
  }
}

export const mayPass = (failure: Failure) => failure.status === 0 || failure.status >= 500;

/** Asks again and again while the tab is in view, unless only signing in would help. */
export function useLive<Page>(path: string): Live<Page> {
  const [live, setLive] = useState<Live<Page>>({});
  useEffect(() => {
    let wanted = true;
    void (async () => {
      for (let first = true; wanted; first = false) {
        if (first || !document.hidden) {
          const next = await ask<Page>(path);
          if (!wanted) return;
          setLive((last) => (next.failure && mayPass(next.failure) ? { ...last, failure: next.failure } : next));
          if (next.failure?.status === 401) return;
        }
        await new Promise((resolve) => setTimeout(resolve, pollMillis));
      }
    })();
    return () => void (wanted = false);
  }, [path]);
  return live;
}
