// Spends 75% of its CPU time in heavy() and 25% in light(), and prints "ready" once it is warm.
//
// Usage: node burn.js [SECONDS]. It ends by itself after SECONDS (60).
//
// The two loop bodies are the same, and are written out because V8 does not inline a function of
// more than 460 bytes of bytecode.
"use strict";

const fs = require("fs");

function heavy(x, steps) {
  for (let i = 0; i < steps; i++) {
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
  }
  return x;
}

function light(x, steps) {
  for (let i = 0; i < steps; i++) {
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
    x ^= x << 13; x ^= x >>> 17; x ^= x << 5;
  }
  return x;
}

function main() {
  const lifetime = Number(process.argv[2] ?? 60) * 1000;
  const deadline = Date.now() + lifetime;
  // A short life has its share of rounds even on a busy machine.
  const fewestRounds = Math.min(lifetime / 20, 150);
  let x = 1;

  // Many short calls bring both functions to the top tier.
  for (let i = 0; i < 50000; i++) {
    x = light(heavy(x, 90), 30);
  }

  // Rounds last about 12 ms and vary in length, so no sampling period can lock on.
  for (let round = 0; round < fewestRounds || Date.now() < deadline; round++) {
    if (round === 20) {
      fs.writeSync(1, "ready\n");
    }
    const quarter = 40000 + Math.floor(Math.random() * 80000);
    x = light(heavy(x, 3 * quarter), quarter);
  }
}

main();
