// The dashboard in Chromium, against real nodes.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer, get } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { startBrowser, startDemo, startSeawall } from "./support.js";

const MARKUP = "<img/src=x/onerror=alert(1)>";

async function serve(t, handler) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

async function startNode(t, toml = "") {
  const origin = await serve(t, (request, reply) => {
    reply.writeHead(request.url === "/broken" ? 500 : 200, { "Surrogate-Key": `pages ${MARKUP}` }).end("hello");
  });
  const folder = await mkdtemp(join(tmpdir(), "seawall-browser-"));
  const file = join(folder, "proxy.toml");
  await writeFile(file, `log.format = "json"\n${toml}`);
  const args = ["--config", file, "--origin", origin, "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"];
  const node = await startSeawall(args, /"admin":"([^"]+)"/);
  t.after(node.stop);
  t.after(() => rm(folder, { recursive: true }));
  const port = /"listen":"[^"]+:(\d+)"/.exec(node.output)[1];
  const ask = async (path, headers = {}) => {
    const request = get({ host: "127.0.0.1", port, path, headers: { Host: "shop.test", Accept: "*/*", ...headers } });
    const [reply] = await once(request, "response");
    await once(reply.resume(), "end");
    return reply.headers["x-cache"];
  };
  return { ...node, ask };
}

// `problems` gathers script errors, breaches of the content security policy and requests that leave the node.
async function open(t, url, options = {}) {
  // One for each test: Node.js 18 runs a file's own `after` only once nothing is left open.
  const browser = await startBrowser();
  t.after(() => browser.close());
  const page = await browser.newPage(options);
  page.setDefaultTimeout(60_000);
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("request", (request) => request.url().startsWith(url) || problems.push(request.url()));
  await page.goto(url);
  const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  return { page, problems, shows };
}

// Until the test ends.
function keepAsking(t, ask) {
  const timer = setInterval(() => ask().catch(() => {}), 5);
  t.after(() => clearInterval(timer));
}

test("the demo's traffic is charted and explained, and its three buttons work", async (t) => {
  const demo = await startDemo();
  t.after(demo.stop);
  const { page, problems, shows } = await open(t, demo.admin);
  await shows("#tiles .figure", /^[1-9][\d,]*\/s$/);
  await shows("#advice", 'ignore_cookies = ["theme"]');
  await shows("#advice", 'ignore_headers = ["x-visit"]');
  await shows("#hot", "/shops/1");
  await page.waitForFunction(() => {
    const canvas = document.querySelector("#traffic canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return new Uint32Array(data.buffer).includes(0xff9ca31b);
  });

  await page.getByRole("button", { name: "Stampede" }).click();
  await shows("#demo", /1,000 clients .* Origin calls: 1\. Errors: 0\./);
  await page.getByRole("button", { name: "Flood of unknown ids" }).click();
  await shows("#demo", /5,000 requests .* Origin calls: \d{1,3}\./);
  await page.getByRole("button", { name: "Origin outage" }).click();
  await shows("#status", "Origin failing");
  await shows("#health", /\d open/);
  assert.deepEqual(problems, []);
});

test("warming, inspecting and purging work from the keyboard", async (t) => {
  const node = await startNode(t);
  const { page, problems, shows } = await open(t, node.admin);
  await shows("#status", "Healthy");
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const tabTo = async (selector) => {
    for (let presses = 0; !(await page.evaluate((s) => document.activeElement.matches(s), selector)); presses++) {
      assert.ok(presses < 50, `Tab never reaches ${selector}`);
      await press("Tab");
    }
  };

  await tabTo("#warm textarea");
  await page.keyboard.type("http://shop.test/a\nhttp://shop.test/broken");
  await press("Tab", "Enter");
  await shows("#warm .result", /Warmed 1 of 2 URLs.*\/broken/);
  assert.equal(await node.ask("/a"), "HIT");

  await tabTo("#inspect input");
  await page.keyboard.type("http://shop.test/a\n");
  await shows("#inspect .result", /^fresh.*in memory.*pages/);

  await tabTo("#purge select");
  await press("ArrowDown", "ArrowDown", "Tab");
  await page.keyboard.type("pages");
  await press("Tab", "Enter");
  await shows("#purge .result", "Purged on 1 of 1 node.");
  assert.equal(await node.ask("/a"), "MISS");
  assert.deepEqual(problems, []);
});

test("markup in a URL, a cookie's name, a tag or an error shows as text", async (t) => {
  const node = await startNode(t);
  // HTTP allows no angle bracket in a request's target, so this one tries to leave an attribute.
  const path = '/"onmouseover="alert(1)"&lt;b&gt;';
  // One URL only: hot keys of equal rate swap rows, also under a click.
  keepAsking(t, () => Promise.all([node.ask(path), node.ask(path, { Cookie: "<b>bold</b>=1" })]));
  const { page, shows } = await open(t, node.admin);
  await shows("#advice", "The cookie <b>bold</b> may");
  await page.locator("#hot button", { hasText: path }).click();
  await shows("#inspect .result", MARKUP);
  await page.locator("#warm textarea").fill(MARKUP);
  await page.getByRole("button", { name: "Warm" }).click();
  await shows("#warm .result", MARKUP);
  assert.equal(await page.locator("main img, main b, [onmouseover]").count(), 0);
});

test("with a token the page shows nothing until it is given", async (t) => {
  const node = await startNode(t, 'admin.token = "open sesame"');
  const { page, shows } = await open(t, node.admin);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await shows("#sign-in .result", "token");
  assert.equal(await page.locator("#board").isVisible(), false);
  await page.getByLabel("Token").fill("pasted…badly");
  await page.keyboard.press("Enter");
  await shows("#sign-in .result", "fetch");
  await page.reload();
  await page.getByLabel("Token").fill("open sesame");
  await page.keyboard.press("Enter");
  await shows("#health", "memory only");
  await page.reload();
  await shows("#status", "Healthy");
});

test("another site's page cannot purge", async (t) => {
  const node = await startNode(t);
  await node.ask("/a");
  const form = `<form method="post" action="${node.admin}/purge?all=true"><button>Go</button></form>`;
  const site = await serve(t, (_, reply) => reply.writeHead(200, { "Content-Type": "text/html" }).end(form));
  const { page } = await open(t, site);
  const [refusal] = await Promise.all([page.waitForResponse(/purge/), page.getByRole("button").click()]);
  assert.equal(refusal.status(), 403);
  assert.equal(await node.ask("/a"), "HIT");
});

test("it fits a phone, follows the dark theme, and says when the node is gone", async (t) => {
  const node = await startNode(t);
  const long = `/${"long".repeat(40)}`;
  keepAsking(t, () => node.ask(long));
  const { page, shows } = await open(t, node.admin, { viewport: { width: 360, height: 740 }, colorScheme: "dark" });
  await shows("#hot", "/longlong");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  assert.equal(await background(), "rgb(12, 20, 27)");
  await page.getByRole("button", { name: "Light theme" }).click();
  assert.equal(await background(), "rgb(242, 245, 247)");

  node.stop();
  await shows("#status", "No answer from the node");
});
