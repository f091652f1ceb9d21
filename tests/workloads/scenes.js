// Usage: node scenes.js SCENE. It prints "ready", and plays the scene for a minute.
// Tests find a line by the comment at its end.
"use strict";

const fs = require("fs");
const vm = require("vm");
const { Worker } = require("worker_threads");

function leaf(x) {
  for (let i = 0; i < 200; i++) x = ((x * x) % 1009) + 1; // works
  return x;
}

function middle(x) {
  x += 1;
  return leaf(x) + 1; // calls leaf
}

function outer(x) {
  for (let i = 0; i < 20; i++) {
    x = middle(x); // calls middle
  }
  return x;
}

class Größe {
  get 値() {
    return outer(1);
  }
}

const holder = {};
holder.inferred = function () {
  return new Größe().値;
};

// A module with one function, which counts down from its argument.
// prettier-ignore
const COUNTDOWN = Uint8Array.of(
  0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 1, 127, 0, 3, 2, 1, 0, 7, 5, 1, 1, 102, 0, 0,
  10, 16, 1, 14, 0, 3, 64, 32, 0, 65, 1, 107, 34, 0, 13, 0, 11, 11,
);

// Each generation's callee has the number of its caller, so a wrong name shows in a stack.
function sourceOf(number) {
  return `(function () {
    function callee${number}(x) { for (let i = 0; i < 3000; i++) x = (x * x + i) % 1009; return x; }
    return function caller${number}(x) { for (let i = 0; i < 40; i++) x = callee${number}(x); return x; };
  })()`;
}

function generate(number, source = sourceOf(number)) {
  return vm.runInThisContext(source, { filename: ["generation", number, ".js"].join("") });
}

// Runs 40 scripts, frees the first 30, and fills the places of their names with another. Their
// sources stay, since those are old. Takes --expose-gc.
function orphan() {
  const sources = Array.from({ length: 40 }, (_, number) => sourceOf(number).split("").join(""));
  global.gc();
  global.gc();
  holder.kept = sources.map((source, number) => {
    const caller = generate(number, source);
    caller(1);
    return [source, number >= 30 && caller];
  });
  global.gc();
  const name = Buffer.from("generation99.js");
  for (let count = 0; count < 1000000; count++) holder.name = name.latin1Slice();
  fs.writeSync(1, "done\n");
}

function compileLong() {
  const source = `(function early() { late(); ${"\n".repeat(5e6)} function late() { work(1); } })`;
  return vm.runInNewContext(source, { work: outer }, "long.js");
}

let generations = 0;
let countDown, early;

const scenes = {
  calls: () => outer(1),
  names: () => [1].map(holder.inferred),
  regexp: function match() {
    return /(a|b)*c$/.test("ab".repeat(100));
  },
  wasm: function enter() {
    countDown ??= new WebAssembly.Instance(new WebAssembly.Module(COUNTDOWN)).exports.f;
    countDown(1000000);
  },
  long: () => (early ??= compileLong())(),
  // Takes --expose-gc.
  churn: function churn() {
    generate(generations++)(1);
    if (generations % 40 === 0) global.gc();
  },
};

function play(scene) {
  for (let round = 0; round < 100; round++) scene();
  fs.writeSync(1, "ready\n");
  for (const end = Date.now() + 60000; Date.now() < end; ) scene();
}

const name = process.argv[2];
if (name === "worker") {
  new Worker(__filename, { argv: ["calls"] });
} else if (name === "orphan") {
  process.on("SIGUSR2", orphan);
  setTimeout(() => {}, 60000);
  setInterval(outer, 1, 1).unref();
  fs.writeSync(1, "ready\n");
} else if (name === "wait") {
  fs.writeSync(1, "ready\n");
  play(function nap() {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    fs.writeSync(1, "napped\n");
  });
} else {
  play(scenes[name]);
}
