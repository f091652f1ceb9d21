// Once it is ready, it is always in outer, and mostly in middle and leaf too. The calls are short, so
// that samples fall on the way into and out of them. Every number is one of V8's small integers.
"use strict";

function leaf(x) {
  return ((x * x) % 1009) + 1;
}

function middle(x) {
  return leaf(x) + 1;
}

function outer(x, steps) {
  for (; steps > 0; steps--) x = middle(x);
  return x;
}

for (let round = 0; round < 100000; round++) outer(round & 7, 10);
require("fs").writeSync(1, "ready\n");
outer(2, 1000000000);
