// The suite's origin and a Seawall in front of it, both on loopback.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import config from "http-cache-tests/server/handle-config.mjs";
import state from "http-cache-tests/server/handle-state.mjs";
import test from "http-cache-tests/server/handle-test.mjs";

/**
 * The suite's own server listens on every interface and serves its directory, so only its handlers are used.
 * @returns {Promise<string>} the origin's URL
 */
export async function startOrigin() {
  const handlers = new Map(Object.entries({ config, state, test }));
  const server = createServer((request, response) => {
    const [, name, ...rest] = new URL(request.url ?? "/", "http://origin").pathname.split("/");
    const handler = handlers.get(name);
    if (handler) handler(rest, request, response);
    else response.writeHead(404).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  return `http://127.0.0.1:${port}`;
}

/**
 * @param {string} binary
 * @param {string} origin
 * @returns {Promise<string>} the proxy's URL; it ends with this process
 */
export function startSeawall(binary, origin) {
  const child = spawn(binary, ["--config", "proxy.toml", "--origin", origin], { stdio: ["ignore", "inherit", "pipe"] });
  process.on("exit", () => child.kill());
  return new Promise((resolve, reject) => {
    let log = "";
    child.on("error", reject);
    child.on("close", () => reject(new Error(`Seawall ended before it listened:\n${log}`)));
    createInterface(child.stderr).on("line", (line) => {
      log += `${line}\n`;
      const address = line.match(/"listen":"([^"]+)"/);
      if (address) resolve(`http://${address[1]}`);
    });
  });
}
