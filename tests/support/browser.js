// node browser.js PUPPETEER: answers each line of JSON from browser.lua with a line of JSON.
const puppeteer = require(process.argv[2]);
const readline = require("readline");

const PATIENCE = 90000; // milliseconds; a busy machine starts a browser slowly
const started = new Map();

// Firefox takes its theme and its kind of pointer only as it starts.
function settingsOf({ browser, executable, dark, touch }) {
  const common = { executablePath: executable, timeout: PATIENCE };
  if (browser === "Chromium") return { ...common, pipe: true, args: ["--no-sandbox"] }; // for root
  const pointer = touch ? 1 : 6; // coarse, or fine and able to hover
  const extraPrefsFirefox = {
    "layout.css.prefers-color-scheme.content-override": dark ? 0 : 1,
    "ui.primaryPointerCapabilities": pointer,
    "ui.allPointerCapabilities": pointer,
    "ui.useOverlayScrollbars": 1,
    "dom.ipc.processPrelaunch.enabled": false,
  };
  return { ...common, product: "firefox", protocol: "webDriverBiDi", extraPrefsFirefox };
}

async function newPage(request) {
  const { browser, width = 1200, height = 1000, dark, touch } = request;
  const settings = settingsOf(request);
  const key = JSON.stringify(settings);
  if (!started.has(key)) started.set(key, await puppeteer.launch(settings));
  const page = await started.get(key).newPage();
  page.setDefaultTimeout(PATIENCE);
  if (browser === "Chromium") {
    await page.setViewport({ width, height, isMobile: touch, hasTouch: touch });
    const value = dark ? "dark" : "light";
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value }]);
  } else {
    await page.setViewport({ width, height });
  }
  return page;
}

function helpersFor(page) {
  const painted = () =>
    page.evaluate(
      () => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done()))),
    );
  // Puppeteer's own waits compile text inside the page, which the page's policy forbids.
  async function waitUntil(condition, ...values) {
    const deadline = Date.now() + PATIENCE;
    while (!(await page.evaluate(condition, ...values))) {
      if (Date.now() > deadline) throw new Error(`this never held: ${condition}`);
      await new Promise((later) => setTimeout(later, 20));
    }
  }
  return {
    page,
    painted,
    waitUntil,
    async open(path) {
      await page.goto("about:blank");
      await page.goto(path.startsWith("file:") ? path : `file://${path}`);
      await waitUntil(() => Boolean(document.querySelector("[data-ready]")));
    },
    address: () => page.evaluate(() => location.href),
    text: (selector) => page.$eval(selector, (found) => found.innerText),
    rows: (selector) =>
      page.$$eval(`${selector} tr:has(td)`, (rows) =>
        rows.map((row) => [...row.cells].map((cell) => cell.textContent)),
      ),
    async point(selector, share, down) {
      const box = await (await page.$(selector)).boundingBox();
      return [box.x + share * box.width, box.y + down];
    },
    async shot(path) {
      await painted();
      await page.screenshot({ path });
    },
  };
}

async function visit(request) {
  const page = await newPage(request);
  const [seen, problems] = [{}, []];
  page.on("console", (message) => problems.push(message.text()));
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (sent) => {
    const url = sent.url().split("#")[0];
    if (!/^(file:.*\.html|data:.*|about:blank)$/.test(url)) problems.push(`request for ${url}`);
  });
  try {
    const helpers = { ...helpersFor(page), seen };
    await helpers.open(request.path);
    const steps = new (async () => {}).constructor(...Object.keys(helpers), request.steps);
    await steps(...Object.values(helpers));
  } catch (error) {
    problems.push(error.stack);
  }
  await page.close();
  return { seen, problems };
}

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const request = JSON.parse(line);
    const outcome = await visit(request).catch((error) => ({ problems: [error.stack] }));
    console.log(JSON.stringify({ number: request.number, ...outcome }));
  }
  await Promise.all([...started.values()].map((browser) => browser.close()));
})();
