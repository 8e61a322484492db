// What an operator can do: sign in, inspect, purge, warm, and press the demo's buttons.

import { call, nextSecond, useToken } from "./api.js";
import { element, fact, find, show } from "./dom.js";
import * as format from "./format.js";
import { remedy } from "./panels.js";

/** @import { Delivery, Inspection, Progress, Variant } from "./types" */
/** @typedef {(...nodes: (Node | null)[]) => void} Report */
/** @typedef {(name: string) => string} Fields */

const VERDICT_TONES = { fresh: "good", stale: "warn", absent: "muted", pass: "bad", refused: "bad" };

export function connectForms() {
  onSubmit("#sign-in", signIn);
  onSubmit("#purge", purge);
  onSubmit("#warm", warm);
  const inspectForm = onSubmit("#inspect", inspect);

  const kind = /** @type {HTMLSelectElement} */ (find("#purge select"));
  kind.addEventListener("change", () => find("#purge textarea").toggleAttribute("disabled", kind.value === "all"));

  onButton("#hot", (button) => {
    const url = /** @type {HTMLInputElement} */ (find("input", inspectForm));
    url.value = `http://${button.textContent}`;
    url.focus();
    inspectForm.requestSubmit();
  });
  onButton("#buttons", (button) =>
    attempt(find("#demo"), async (report) => {
      report(element("span.muted", "Running…"));
      /** @type {{ result: string }} */
      const { result } = await call(`demo/${button.dataset.name}`, {});
      report(element("span", result));
    }),
  );
}

/**
 * @param {Fields} field
 * @param {Report} report
 */
async function signIn(field, report) {
  useToken(field("token").trim());
  await call("state").catch((error) => {
    // One that no header can carry would make every later call fail before it is sent.
    useToken("");
    throw error;
  });
  report();
}

/**
 * @param {Fields} field
 * @param {Report} report
 */
async function inspect(field, report) {
  /** @type {Inspection} */
  const found = await call("inspect", { url: field("url").trim(), headers: lines(field("headers")) });
  report(
    element("p", element(`span.pill.${VERDICT_TONES[found.verdict]}`, found.verdict), " ", found.summary),
    found.reason && remedy(found.reason),
    element(
      "dl",
      fact("Route", element("code", found.route)),
      found.key ? fact("Key", element("code", found.key)) : null,
      found.selecting.length ? fact("Selected by", found.selecting.join(", ")) : null,
      ...found.variants.map(variant),
    ),
  );
}

/** @param {Variant} variant */
function variant({ tier, selected, status, age, ttl, lifetime, bytes, tags }) {
  const left = ttl >= 0 ? `${format.span(ttl)} left of ${format.span(lifetime)}` : `stale for ${format.span(-ttl)}`;
  return fact(
    selected ? "This variant" : "Other variant",
    element("p", `${status}, ${format.bytes(bytes)}, in ${tier}`),
    element("p", `${format.span(age)} old, ${left}`),
    tags.length ? element("p", "tags ", element("code", tags.join(" "))) : null,
  );
}

/**
 * @param {Fields} field
 * @param {Report} report
 */
async function purge(field, report) {
  const kind = field("kind");
  if (kind === "all" && !confirm("Purge every entry on every node?")) return;
  /** @type {Delivery} */
  const { complete, applied, nodes, reason } = await call("purge", {
    [kind]: kind === "all" || lines(field("items")),
    soft: field("soft") !== "",
  });
  const reach = `Purged on ${applied} of ${format.counted(nodes, "node")}`;
  report(complete ? element("p.good", `${reach}.`) : element("p.warn", `${reach} so far: ${reason}.`));
}

/**
 * @param {Fields} field
 * @param {Report} report
 */
async function warm(field, report) {
  /** @type {Progress} */
  let progress = await call("warm", { urls: lines(field("urls")) });
  for (;;) {
    const { id, total, done, failed, finished, failures } = progress;
    const bar = element("progress");
    bar.setAttribute("value", String(done / total));
    report(
      finished ? null : bar,
      element(
        failed ? "p.warn" : "p.good",
        `Warmed ${format.count(done - failed)} of ${format.counted(total, "URL")}.`,
      ),
      element("ul", ...failures.map(({ url, error }) => element("li", element("code", url), `: ${error}`))),
    );
    if (finished) return;
    await nextSecond();
    progress = await call(`warm?id=${id}`);
  }
}

/**
 * @param {string} selector
 * @param {(field: Fields, report: Report) => Promise<void>} action
 */
function onSubmit(selector, action) {
  const form = /** @type {HTMLFormElement} */ (find(selector));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    const data = new FormData(form);
    attempt(form, (report) => action((name) => String(data.get(name) ?? ""), report));
  });
  return form;
}

/**
 * Listens on the panel, because its buttons come and go.
 * @param {string} selector
 * @param {(button: HTMLButtonElement) => void} action
 */
function onButton(selector, action) {
  find(selector).addEventListener("click", ({ target }) => {
    if (target instanceof HTMLButtonElement) action(target);
  });
}

/**
 * Runs one action at a time in a card, and shows its result or its error there.
 * @param {HTMLElement} card
 * @param {(report: Report) => Promise<void>} action
 */
async function attempt(card, action) {
  if (card.ariaBusy === "true") return;
  /** @type {Report} */
  const report = (...nodes) => show(find(".result", card), [...element("div", ...nodes).childNodes]);
  card.ariaBusy = "true";
  try {
    await action(report);
  } catch (error) {
    report(element("p.bad", error instanceof Error ? error.message : String(error)));
  } finally {
    card.ariaBusy = "false";
  }
}

/** @param {string} text */
function lines(text) {
  return text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
}
