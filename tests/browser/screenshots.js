// Saves pictures of the demo's dashboard, light, dark and on a phone, into the folder given.

import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startBrowser, startDemo } from "./support.js";

const folder = process.argv[2] ?? ".";
const [browser, demo] = await Promise.all([startBrowser(), startDemo()]);
const page = await browser.newPage({ viewport: { width: 1320, height: 1000 } });
await sleep(10_000);
await page.goto(demo.admin);
await sleep(10_000);
await page.getByRole("button", { name: "Flood of unknown ids" }).click();
await sleep(14_000);
await page.getByRole("button", { name: "Stampede" }).click();
await sleep(10_000);
await page.screenshot({ path: join(folder, "dashboard.png") });

await page.locator("#hot button").first().click();
await page.getByRole("button", { name: "Origin outage" }).click();
await sleep(16_000);
await page.emulateMedia({ colorScheme: "dark" });
await sleep(500);
await page.screenshot({ path: join(folder, "dark.png"), fullPage: true });

await page.emulateMedia({ colorScheme: "light" });
await page.setViewportSize({ width: 390, height: 800 });
await sleep(1500);
await page.screenshot({ path: join(folder, "phone.png"), fullPage: true });
await browser.close();
demo.stop();
