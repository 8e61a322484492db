// Starts the browser, and the processes that it looks at.

import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export function startBrowser() {
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? "chromium" });
}

/**
 * Runs the binary until a line of its output matches `ready`, whose first group is the admin port's address.
 * @param {string[]} args
 * @param {RegExp} ready
 * @returns {Promise<{ admin: string, output: string, stop: () => void }>}
 */
export function startSeawall(args, ready) {
  const child = spawn(process.env.SEAWALL ?? "seawall", args, { env: {}, stdio: ["ignore", "pipe", "pipe"] });
  const stop = () => void child.kill("SIGKILL");
  process.once("exit", stop);
  let output = "";
  return new Promise((resolve, reject) => {
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        output += `${line}\n`;
        const address = ready.exec(line)?.[1];
        if (address) resolve({ admin: `http://${address}`, output, stop });
      });
    }
    child.on("error", reject);
    child.on("close", () => reject(new Error(`seawall ended:\n${output}`)));
  });
}

export function startDemo() {
  return startSeawall(["demo", "--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"], /^Dashboard +http:\/\/([^/]+)/);
}
