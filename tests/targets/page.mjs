// node page.mjs SCREENSHOT: draws on the digit page in headless Chromium, teaches it, and trains it from the start.
import assert from "node:assert/strict";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import { createRequire } from "node:module";

// Unlike `import`, this looks in `NODE_PATH`.
const { chromium } = createRequire(import.meta.url)("playwright-core");

const examples = new URL("../../examples/", import.meta.url);
const server = http.createServer((request, response) => {
  const { pathname } = new URL(request.url, "http://localhost");
  const type = { html: "text/html", js: "text/javascript" }[pathname.split(".").at(-1)] ?? "application/octet-stream";
  fs.readFile(new URL(`.${pathname}`, examples), (error, bytes) => response.writeHead(error ? 404 : 200, { "content-type": type }).end(bytes));
});
await once(server.listen(0, "127.0.0.1"), "listening");

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-quic"] });
const page = await browser.newPage({ viewport: { width: 720, height: 580 } });
page.on("pageerror", assert.ifError);
// The page draws its batches at random, and a test must repeat.
await page.addInitScript(() => {
  let state = 1;
  Math.random = () => (state = (state * 48271) % 2147483647) / 2147483647;
});
await page.goto(`http://127.0.0.1:${server.address().port}/portable/web/index.html`);
const until = (text) => page.locator("#status", { hasText: text }).waitFor({ timeout: 90_000 });
await until("Ready");

const arc = (x, y, across, down, from, to) =>
  Array.from({ length: 17 }, (_, step) => from + ((to - from) * step) / 16).map((turn) => [
    x + across * Math.cos(2 * Math.PI * turn),
    y + down * Math.sin(2 * Math.PI * turn),
  ]);
const STROKES = {
  0: [arc(128, 128, 55, 90, 0, 1)],
  1: [[[100, 70], [135, 35], [135, 220]]],
  2: [[...arc(125, 85, 50, 48, 0.5, 1.1), [75, 215], [190, 215]]],
  3: [[...arc(120, 80, 52, 44, 0.6, 1.25), ...arc(120, 172, 58, 48, 0.75, 1.42)]],
  7: [[[70, 40], [185, 40], [115, 220]], [[100, 130], [190, 130]]],
};

async function draw(digit) {
  await page.click("#clear");
  const { x, y } = await page.locator("canvas").boundingBox();
  for (const [first, ...rest] of STROKES[digit]) {
    await page.mouse.move(x + first[0], y + first[1]);
    await page.mouse.down();
    for (const point of rest) await page.mouse.move(x + point[0], y + point[1]);
    await page.mouse.up();
  }
  return page.locator("#guess").textContent();
}

for (const digit in STROKES) assert.equal(await draw(digit), digit);

await page.getByRole("button", { name: "5", exact: true }).click();
await until("Trained for 40 steps");
assert.equal(await draw(7), "5", "it has been taught that this 7 is a 5");
assert.equal(await draw(0), "0");

await page.click("#scratch");
await until("Trained for 600 steps");
assert.equal(await draw(0), "0");
assert.equal(await draw(3), "3");
await page.screenshot({ path: process.argv[2] });
console.log(await page.locator("#status").textContent());
await browser.close();
server.close();
