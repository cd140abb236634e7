// One headless Chromium, driven by the tests in Rust. Each line of input is a command, and each line of output its answer.

import { createInterface } from "node:readline";
import axe from "axe-core";
import { chromium } from "playwright-core";

const [executablePath, patience] = process.argv.slice(2);

// Without these, Chromium calls its maker's servers when it starts.
const args = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"];
const browser = await chromium.launch({ executablePath, args });
const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
page.setDefaultTimeout(Number(patience));
const devtools = await page.context().newCDPSession(page);

/** @type {string[]} */
const complaints = [];
page.on("console", (message) => {
  if (["error", "warning"].includes(message.type())) complaints.push(message.text());
});
page.on("pageerror", (error) => complaints.push(error.message));
page.on("request", (request) => {
  if (new URL(request.url()).hostname !== "127.0.0.1") complaints.push(`a request for ${request.url()}`);
});

/** An open dialog hides the rest of the page from its user. */
async function front() {
  const dialog = page.locator("dialog[open]");
  return (await dialog.count()) > 0 ? dialog : page.locator("body");
}

/** @type {Record<string, (...words: string[]) => Promise<unknown>>} */
const commands = {
  open: async (url) => void (await page.goto(url)),
  url: async () => page.url(),
  press: (key) => page.keyboard.press(key),
  type: (text) => page.keyboard.type(text),
  evaluate: (script) => page.evaluate(script),
  complaints: async () => complaints.splice(0),

  async click(role, name) {
    const kind = /** @type {"button" | "link" | "checkbox"} */ (role);
    await (await front()).getByRole(kind, { name, exact: true }).first().click();
  },

  /** Playwright's own wait would call `eval` in the page, which its policy forbids. */
  until: (script) =>
    page.evaluate(`new Promise((resolve, reject) => {
      const end = Date.now() + ${Number(patience)};
      const look = () => (${script}) ? resolve() : Date.now() > end ? reject("never true") : setTimeout(look, 10);
      look();
    })`),

  async tabTo(text) {
    for (let stop = 0; stop < 50; stop++) {
      if ((await page.evaluate(() => document.activeElement?.textContent)) === text) return;
      await page.keyboard.press("Tab");
    }
    throw new Error("the Tab key does not lead there");
  },

  async sees(selector, text) {
    await page.locator(selector).filter({ hasText: text, visible: true }).first().waitFor();
  },

  async resize(width, scheme) {
    await page.setViewportSize({ width: Number(width), height: Number(width) < 600 ? 844 : 900 });
    await page.emulateMedia({ colorScheme: scheme === "dark" ? "dark" : "light" });
  },

  /** What the accessibility checker finds serious, and whether the page is wider than its window. */
  async audit() {
    // The page's policy allows no script of ours, but does not bind the debugger.
    if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
    /** @type {import("axe-core").Result[]} */
    const found = await page.evaluate("axe.run({resultTypes: ['violations']}).then((it) => it.violations)");
    const serious = found.filter(({ impact }) => impact === "serious" || impact === "critical");
    const faults = serious.map(({ id, nodes }) => `${id}: ${nodes[0]?.html}: ${nodes[0]?.failureSummary}`);
    const overflows = await page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
    return overflows ? [...faults, "the page scrolls sideways"] : faults;
  },

  /** What the page holds once its garbage is collected. */
  async size() {
    await devtools.send("HeapProfiler.collectGarbage");
    const { nodes, jsEventListeners } = await devtools.send("Memory.getDOMCounters");
    return { nodes, listeners: jsEventListeners, heap: (await devtools.send("Runtime.getHeapUsage")).usedSize };
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  /** @type {[string, ...string[]]} */
  const [name, ...words] = JSON.parse(line);
  try {
    const command = commands[name];
    if (!command) throw new Error(`there is no command ${name}`);
    console.log(JSON.stringify({ value: (await command(...words)) ?? null }));
  } catch (error) {
    const shown = await page.innerText("body").catch(() => "");
    console.log(JSON.stringify({ error: `${error}\n${page.url()} shows:\n${shown.slice(0, 3000)}` }));
  }
}
await browser.close();
