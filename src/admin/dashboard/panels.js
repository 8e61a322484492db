// The panels that show the node's state.

import { element, fact, find, show } from "./dom.js";
import * as format from "./format.js";
import { cached, OUTCOMES, total } from "./samples.js";

/** @import { Finding, Sample, State } from "./types" */

/**
 * @param {State} state
 * @param {Sample | undefined} recent
 */
export function showPanels(state, recent) {
  find("#about").textContent = `version ${state.version} · up ${format.span(state.uptime)}`;
  showStatus(...verdict(state));
  show(find("#tiles"), tiles(state, recent));
  show(find("#health"), health(state));
  fill("#advice", state.advice.map(routeAdvice), "Nothing has kept a reply out of the cache lately.");
  fill("#hot", hotKeys(state.hot), "No key is being read often.");
  fill("#routes", state.routes.map(routeOutcomes), "No requests yet.");
  find("#demo").hidden = state.buttons.length === 0;
  show(find("#buttons"), state.buttons.map(demoButton));
}

/**
 * @param {string} tone
 * @param {string} text
 */
export function showStatus(tone, text) {
  const status = find("#status");
  status.className = `pill ${tone}`;
  show(status, [new Text(text)]);
}

/**
 * The setting that would change a finding, and when it is safe.
 * @param {Finding} finding
 */
export function remedy({ fix, caveat }) {
  if (!fix && !caveat) return null;
  return element("p.fix", fix ? element("code", fix) : null, " ", caveat);
}

/**
 * @param {State} state
 * @returns {[string, string]}
 */
function verdict(state) {
  if (state.open_breakers.length) return ["bad", "Origin failing"];
  if (state.redis && !state.redis.up) return ["warn", "Redis is away"];
  if (state.reload_failed) return ["warn", "Reload failed"];
  return state.not_ready ? ["warn", `Not ready: ${state.not_ready}`] : ["good", "Healthy"];
}

/**
 * @param {State} state
 * @param {Sample | undefined} recent
 */
function tiles({ outcomes, origin, memory }, recent) {
  const tile = (/** @type {string[]} */ ...[name = "", figure = "", note = ""]) =>
    element("div.card", element("dt.muted", name), element("dd.figure", figure), element("dd.muted", note));
  return [
    tile(
      "Served from cache",
      recent ? format.percent(cached(recent.rates), recent.requests) : "–",
      `${format.percent(cached(outcomes), total(outcomes))} since the start`,
    ),
    tile("Requests", recent ? `${format.count(recent.requests)}/s` : "–", `${format.count(total(outcomes))} in all`),
    tile(
      "Origin calls",
      recent ? `${format.count(recent.originCalls)}/s` : "–",
      `${format.count(origin.calls)} in all`,
    ),
    tile(
      "Median latency",
      recent?.median ? format.latency(recent.median) : "–",
      `p99 ${recent?.p99 ? format.latency(recent.p99) : "–"}`,
    ),
    tile(
      "Memory",
      format.bytes(memory.bytes),
      `of ${format.bytes(memory.limit)} · ${format.count(memory.entries)} stored`,
    ),
  ];
}

/** @param {State} state */
function health({ origin, open_breakers: open, redis, fleet, connections, reload_failed }) {
  const nodes = redis?.up ? fleet.map(fleetNode) : [redis ? "Unknown without Redis" : "This one alone"];
  return [
    fact("Origin", `${format.count(origin.in_flight)} in flight, ${format.count(origin.queued)} queued`),
    fact(
      "Breakers",
      open.length ? element("span.pill.bad", `${open.length} open`) : element("span.pill.good", "All closed"),
      ...open.map((circuit) => element("p", element("code", circuit))),
    ),
    fact("Redis", ...redisHealth(redis)),
    fact("Nodes", ...nodes),
    fact("Clients", format.counted(connections, "connection")),
    fact("Settings", reload_failed ? element("span.warn", "The last reload failed: see the log") : "Loaded"),
  ];
}

/** @param {State["fleet"][number]} node */
function fleetNode({ name, is_this_node, silent_ms, lagging }) {
  const silence = silent_ms > 2000 ? `silent for ${format.span(silent_ms / 1000)}` : null;
  const trouble = silence ?? (lagging ? "behind" : null);
  const health = trouble ? element("span.warn", trouble) : element("span.good", "in step");
  return element("p", element("code", name), is_this_node ? " (this one) " : " ", health);
}

/** @param {State["redis"]} redis */
function redisHealth(redis) {
  if (!redis) return ["Not used: memory only"];
  return [
    redis.up ? element("span.pill.good", "Connected") : element("span.pill.bad", "Away"),
    redis.errors ? element("p.muted", `${format.counted(redis.errors, "error")} since the start`) : null,
    redis.outbox ? element("p.warn", `${format.counted(redis.outbox, "purge record")} waiting`) : null,
  ];
}

/** @param {State["advice"][number]} advice */
function routeAdvice({ route, findings }) {
  const rows = findings.map((finding) =>
    element(
      "div.finding",
      element(
        "p.line",
        element("span", finding.text),
        element("span.count.muted", format.counted(finding.count, "request")),
      ),
      remedy(finding),
    ),
  );
  return element("div.item", element("code.route", route), ...rows);
}

/** @param {State["hot"]} keys */
function hotKeys(keys) {
  const hottest = keys[0]?.rate || 1;
  return keys.map(({ url, rate }) => {
    const button = element("button.link", url);
    button.title = "Inspect this URL";
    return meter(button, format.count(rate), [["hit", rate / hottest]]);
  });
}

/** @param {State["routes"][number]} route */
function routeOutcomes({ name, outcomes }) {
  const all = total(outcomes);
  const made = meter(
    element("code", name),
    `${format.percent(cached(outcomes), all)} of ${format.count(all)} cached`,
    OUTCOMES.map((outcome) => [outcome, (outcomes[outcome] ?? 0) / all]),
  );
  made.lastElementChild?.setAttribute("title", OUTCOMES.map((name) => `${name} ${outcomes[name] ?? 0}`).join(", "));
  return made;
}

/**
 * @param {Node} name
 * @param {string} figure
 * @param {[string, number][]} shares each part's colour and its share of the bar
 */
function meter(name, figure, shares) {
  const parts = shares.map(([color, share]) => {
    const part = element("span");
    part.style.background = `var(--${color})`;
    part.style.width = `${(share * 100).toFixed(1)}%`;
    return part;
  });
  return element(
    "div.meter",
    element("p.line", name, element("span.count.muted", figure)),
    element("div.bar", ...parts),
  );
}

/** @param {State["buttons"][number]} button */
function demoButton({ name, label }) {
  const button = element("button", label);
  button.dataset.name = name;
  return button;
}

/**
 * @param {string} selector
 * @param {Node[]} rows
 * @param {string} whenEmpty
 */
function fill(selector, rows, whenEmpty) {
  show(find(selector), rows.length ? rows : [element("p.muted", whenEmpty)]);
}
