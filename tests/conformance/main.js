// Runs http-cache-tests through Seawall, and fails on any result that is not the expected one.

import { getResults, runTests } from "http-cache-tests/client/runner.mjs";
import suites from "http-cache-tests/tests/index.mjs";
import fetch from "node-fetch";
import { expectedFailures } from "./expected-failures.js";
import { score, surprises } from "./score.js";
import { startOrigin, startSeawall } from "./servers.js";

const FLOORS = { required: 140, optimal: 62 };
// Several tests allow two seconds between requests, which a busy machine misses when too many run at once.
const AT_ONCE = 60;
const DEADLINE_MS = 300_000;

setTimeout(() => {
  throw new Error("the suite did not finish");
}, DEADLINE_MS);

/** @type {import("./score.js").Test[]} */
const tests = suites.flatMap((/** @type {{tests: unknown[]}} */ suite) => suite.tests);
const forProxies = tests.filter((test) => !test.browser_only);
const named = process.argv.slice(2);
const proxy = await startSeawall(process.env.SEAWALL ?? "seawall", await startOrigin());

if (named.length > 0) {
  const chosen = forProxies.filter((test) => named.includes(test.id)).map((test) => ({ ...test, dump: true }));
  await runTests([{ tests: chosen }], fetch, false, proxy, 1);
  const results = getResults();
  for (const id of named) console.log(id, results[id] ?? "is not a test");
  process.exit(named.every((id) => results[id] === true) ? 0 : 1);
}

await runTests([{ tests: forProxies }], fetch, false, proxy, AT_ONCE);
const verdicts = score(forProxies, getResults());
const problems = surprises(verdicts, Object.values(expectedFailures).flat());
for (const [kind, floor] of Object.entries(FLOORS)) {
  const all = verdicts.filter((verdict) => verdict.kind === kind);
  const passed = all.filter((verdict) => !verdict.failure).length;
  console.log(`${kind}: ${passed} of ${all.length}`);
  if (passed < floor) problems.push(`fewer than ${floor} ${kind} tests pass`);
}
for (const problem of problems) console.error(`unexpected: ${problem}`);
process.exit(problems.length > 0 ? 1 : 0);
