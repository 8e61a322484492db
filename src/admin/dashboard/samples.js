// Turns the node's running totals into rates and percentiles.

/** @import { Outcome, Outcomes, Sample, State } from "./types" */

/** @type {Outcome[]} */
export const OUTCOMES = ["hit", "stale", "miss", "pass", "fallback", "refused"];

/**
 * @param {State} before
 * @param {State} after
 * @returns {Sample}
 */
export function between(before, after) {
  const seconds = after.uptime - before.uptime;
  const rate = (/** @type {Outcome} */ name) => ((after.outcomes[name] ?? 0) - (before.outcomes[name] ?? 0)) / seconds;
  const rates = /** @type {Record<Outcome, number>} */ (Object.fromEntries(OUTCOMES.map((name) => [name, rate(name)])));
  const timed = {
    bounds: after.latency.bounds,
    counts: after.latency.counts.map((count, index) => count - (before.latency.counts[index] ?? 0)),
    total: after.latency.total - before.latency.total,
  };
  return {
    time: Date.now() / 1000,
    rates,
    requests: total(rates),
    originCalls: (after.origin.calls - before.origin.calls) / seconds,
    median: quantile(timed, 0.5),
    p99: quantile(timed, 0.99),
    bytes: after.memory.bytes,
  };
}

/** @param {Outcomes} outcomes */
export function total(outcomes) {
  return Object.values(outcomes).reduce((sum, count) => sum + count, 0);
}

/** @param {Outcomes} outcomes */
export function cached(outcomes) {
  return (outcomes.hit ?? 0) + (outcomes.stale ?? 0);
}

/**
 * Interpolates within a cumulative bucket, as Prometheus does.
 * @param {State["latency"]} histogram
 * @param {number} share
 */
function quantile({ bounds, counts, total }, share) {
  if (total <= 0) return null;
  const rank = total * share;
  const index = counts.findIndex((count) => count >= rank);
  if (index < 0) return bounds.at(-1) ?? null;
  const [low, high] = [bounds[index - 1] ?? 0, bounds[index] ?? 0];
  const [below, upTo] = [counts[index - 1] ?? 0, counts[index] ?? 0];
  return low + ((high - low) * (rank - below)) / (upTo - below);
}
