// Numbers as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value */
export function count(value) {
  return whole.format(value);
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function counted(value, noun) {
  return `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
}

/**
 * Rounded down, so that 100% means all.
 * @param {number} part
 * @param {number} all
 */
export function percent(part, all) {
  return all > 0 ? `${Math.floor((part / all) * 1000 + 1e-6) / 10}%` : "–";
}

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, value)) / 10));
  return `${brief.format(value / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function latency(seconds) {
  // The node's histogram is no finer than this.
  if (seconds > 0 && seconds < 0.0001) return "< 0.1 ms";
  return seconds < 1 ? `${brief.format(Number((seconds * 1000).toPrecision(2)))} ms` : `${brief.format(seconds)} s`;
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 120) return `${count(seconds)} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  return seconds < 172_800 ? `${count(seconds / 3600)} h` : `${count(seconds / 86_400)} days`;
}
