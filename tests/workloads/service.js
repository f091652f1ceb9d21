// An HTTP service and the TypeScript compiler, for the benchmarks. Each prints "ready".
//
// Usage: node service.js serve SOCKET | request SOCKET | compile TYPESCRIPT | pace
// On SIGTERM it exits in an orderly way, so that --cpu-prof writes its file.
"use strict";

const crypto = require("crypto");
const fs = require("fs");
const http = require("http");

function makeOrder(id) {
  const items = Array.from({ length: 40 }, (_, n) => ({ sku: `sku-${(id * n) % 977}`, price: n }));
  return { id, items: items.sort((a, b) => a.sku.localeCompare(b.sku)) };
}

function render(order) {
  return order.items.map((item) => `<li>${item.sku.replace(/-/g, " ")}: ${item.price}`).join("");
}

async function handle(request, response) {
  const id = Number(new URL(request.url, "http://shop").searchParams.get("id"));
  const order = JSON.parse(JSON.stringify(await makeOrder(id)));
  const page = render(order);
  response.setHeader("etag", crypto.createHash("sha1").update(page).digest("hex"));
  response.end(page);
}

const ready = () => fs.writeSync(1, "ready\n");

function descend(depth, x) {
  if (depth > 0) return descend(depth - 1, x) + 1;
  for (let i = 0; i < 100000; i++) x = ((x * x) % 1009) + 1;
  return x;
}

const roles = {
  serve: (path) => http.createServer(handle).listen(path, ready),

  request(socketPath) {
    const agent = new http.Agent({ keepAlive: true });
    let id = 0;
    const next = () =>
      http.get({ socketPath, agent, path: `/?id=${id++}` }, (got) => got.resume().on("end", next));
    for (let lane = 0; lane < 16; lane++) next();
    ready();
  },

  // Checks the compiler's own declarations, again and again.
  compile(folder) {
    const ts = require(folder);
    (function again() {
      ts.getPreEmitDiagnostics(ts.createProgram([`${folder}/lib/typescript.d.ts`], {}));
      setImmediate(again);
    })();
    ready();
  },

  // Prints the time at which each unit of work ends. The work is 100 calls deep.
  pace() {
    ready();
    (function again() {
      for (let unit = 0; unit < 100; unit++) {
        descend(100, 2);
        fs.writeSync(1, `${process.hrtime.bigint()}\n`);
      }
      setImmediate(again);
    })();
  },
};

process.on("SIGTERM", () => process.exit(0));
roles[process.argv[2]](process.argv[3]);
