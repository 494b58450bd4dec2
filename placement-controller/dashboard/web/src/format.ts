// Figures as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
// It rounds as the command line does, so that the two agree to the digit.
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1, roundingMode: "halfEven", useGrouping: false });

export const count = (n: number) => whole.format(n);
export const compact = (n: number) => short.format(n);
export const decimal = (n: number) => tenths.format(n);
export const plural = (n: number, noun: string) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const ratio = (part: number, all: number) => (all > 0 ? part / all : 0);
export const sum = <T>(items: T[], figure: (item: T) => number) => items.reduce((total, item) => total + figure(item), 0);
export const gain = (times: number) => (times > 0 ? `${times.toFixed(times < 10 ? 1 : 0)}×` : "–");
export const clock = (unixSeconds: number) => new Date(1000 * unixSeconds).toLocaleTimeString("en-GB");

export function bytes(n: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  for (; n >= 1023.95; n /= 1024) units.shift();
  return `${decimal(n)} ${units[0]}`;
}

export function latency(micros: number): string {
  if (micros >= 999_500) return `${threeDigits.format(micros / 1e6)} s`;
  return micros >= 999.5 ? `${threeDigits.format(micros / 1e3)} ms` : `${threeDigits.format(micros)} µs`;
}

/** Never rounds to none or all. */
export function percent(share: number): string {
  if (share > 0 && share < 0.01) return "<1%";
  return share > 0.99 && share < 1 ? ">99%" : `${Math.round(100 * share)}%`;
}

export function moment(unixSeconds: number): string {
  const date = new Date(1000 * unixSeconds);
  const today = date.toDateString() === new Date().toDateString();
  return today
    ? clock(unixSeconds)
    : date.toLocaleString("en-GB", { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" });
}

/** A tier has the colour of its place in the fleet, fastest first. */
export const tierColor = (place: number) => `var(--tier-${place % 6})`;

/** A share of a box, for a style. */
export const extent = (share: number) => `${100 * Math.min(share, 1)}%`;
