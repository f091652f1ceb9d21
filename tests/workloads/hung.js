// Blocks its event loop for good.
const fs = require("fs");

function awaitSignal() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}

setImmediate(function handleRequest() {
  fs.writeSync(1, "ready\n");
  awaitSignal();
});
