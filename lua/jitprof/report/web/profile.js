// Reads the samples, whose layout is in core/profile/packed.h.
/* exported Profile */
"use strict";

/** The label and colour of each activity and class of wait. */
const PARTS = new Map([
  ["application", ["Application", "--activity-0"]],
  ["library", ["Library", "--activity-1"]],
  ["gc", ["GC", "--activity-2"]],
  ["jit", ["JIT compiler", "--activity-3"]],
  ["runtime", ["Runtime", "--activity-4"]],
  ["kernel", ["Kernel", "--activity-5"]],
  ["running", ["Running", "--activity-0"]],
  ["waiting for a CPU", ["Waiting for a CPU", "--wait-cpu"]],
  ["throttled", ["Throttled", "--bad"]],
  ["lock", ["Lock", "--wait-lock"]],
  ["socket", ["Socket", "--wait-socket"]],
  ["disk", ["Disk", "--wait-disk"]],
  ["sleep", ["Sleep", "--wait-sleep"]],
  ["other", ["Other wait", "--wait-other"]],
  ["unknown", ["No stack", "--no-activity"]],
  ["idle", ["Idle", "--counter"]],
]);

class Profile {
  /** @param {string} packed */
  static async unpack(packed) {
    const text = atob(packed);
    const compressed = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) compressed[at] = text.charCodeAt(at);
    const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Profile(new Uint8Array(await new Response(stream).arrayBuffer()));
  }

  /** @param {Uint8Array} data */
  constructor(data) {
    let at = 0;
    const number = () => {
      let value = 0;
      for (let scale = 1; ; scale *= 128) {
        value += (data[at] & 127) * scale;
        if (!(data[at++] & 128)) return value;
      }
    };
    // Decoding them all at once is many times quicker than one by one.
    const textsSize = number();
    const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
    const texts = decoder.decode(data.subarray(at, (at += textsSize))).split("\0");
    let textsRead = 0;
    const text = () => texts[textsRead++];
    /** @type {<T>(read: () => T) => T[]} */
    const list = (read) => Array.from({ length: number() }, read);

    this.step = number() / 1e9;
    const unit = number();
    this.functions = list(() => ({ name: text(), module: text() }));
    this.frames = list(() => ({ fn: number(), kind: text(), includes: text(), isOwn: !!number() }));
    this.threads = list(() => ({ name: text(), pid: number(), tid: number() }));
    const partNames = list(text);

    // These have an item for each stack. Stack 0 is the empty one, and callers come first.
    this.size = number() + 1;
    this.caller = new Uint32Array(this.size);
    for (let id = 1; id < this.size; id++) this.caller[id] = id - number();
    this.frame = new Uint32Array(this.size);
    /** @type {number[][]} */
    const callees = Array.from({ length: this.frames.length + 1 }, () => []);
    for (let id = 1; id < this.size; id++) {
      const known = callees[this.caller[id] ? this.frame[this.caller[id]] + 1 : 0];
      this.frame[id] = known[(number() || known.push(number())) - 1];
    }
    this.fn = this.firstCallee = this.nextSibling = new Uint32Array();
    this.isOutermost = new Uint8Array();
    this.link();
    this.isLeafOnly = this.caller.every(
      (caller) => !caller || this.frames[this.frame[caller]].kind === "marker",
    );

    const length = number();
    /** @type {<T extends Uint8Array | Uint32Array | Float64Array>(values: T) => T} */
    const column = (values) => {
      for (let cell = 0; cell < length; cell++) values[cell] = number();
      return values;
    };
    this.cells = {
      stack: column(new Uint32Array(length)),
      thread: column(new Uint32Array(length)),
      bucket: column(new Uint32Array(length)),
      count: column(new Uint32Array(length)),
      carried: column(new Uint32Array(length)),
      weight: column(new Float64Array(length)),
      part: column(new Uint8Array(length)),
      isRooted: column(new Uint8Array(length)),
      isNamed: column(new Uint8Array(length)),
    };
    /** @type {Record<string, string>} */
    const renamed = number() ? { gc: "GC threads", runtime: "Runtime and its GC" } : {};
    /** What a cell was spent on: an activity or a class of wait. They are in the order shown. */
    this.parts = [...PARTS]
      .filter(([name]) => partNames.includes(name))
      .map(([name, [label, colour]]) => ({ name, label: renamed[name] ?? label, colour }));
    const places = partNames.map((name) => this.parts.findIndex((part) => part.name === name));

    const { stack, thread, bucket, weight, part } = this.cells;
    this.bucketCount = 0;
    for (let cell = 0; cell < length; cell++) {
      if (cell && !stack[cell] && thread[cell] === thread[cell - 1])
        bucket[cell] += bucket[cell - 1];
      if (cell) stack[cell] += stack[cell - 1];
      weight[cell] *= unit;
      part[cell] = places[part[cell]];
      this.bucketCount = Math.max(this.bucketCount, bucket[cell] + 1);
    }

    this.functions.push({ name: "[no application frame]", module: "" });
    this.frames.push({ fn: this.functions.length - 1, kind: "marker", includes: "", isOwn: false });
    /** @type {Profile | undefined} */
    this.knownOwnOnly = undefined;
  }

  /** Derives the rest of what is known of each stack from its caller and its frame. */
  link() {
    const { size, caller, frame, frames } = this;
    const [fn, firstCallee, nextSibling] = [0, 1, 2].map(() => new Uint32Array(size));
    const ofFrame = new Uint32Array(frames.map((each) => each.fn));
    for (let id = 1; id < size; id++) {
      fn[id] = ofFrame[frame[id]];
      nextSibling[id] = firstCallee[caller[id]];
      firstCallee[caller[id]] = id;
    }
    Object.assign(this, { fn, firstCallee, nextSibling });
    this.isOutermost = this.findOutermost();
  }

  /**
   * The same samples with only the application's own frames, so that the time of other code counts
   * for its nearest caller among those. Functions, frames and threads keep their numbers.
   * @returns {Profile}
   */
  get ownOnly() {
    if (this.knownOwnOnly) return this.knownOwnOnly;
    // Stack 1 takes the samples that have no such frame.
    const [caller, frame] = [0, 1].map(() => new Uint32Array(this.size + 1));
    frame[1] = this.frames.length - 1;
    const renumbered = new Uint32Array(this.size);
    const isOwn = this.frames.map((each) => each.isOwn);
    let size = 2;
    for (let id = 1; id < this.size; id++) {
      renumbered[id] = renumbered[this.caller[id]];
      if (!isOwn[this.frame[id]]) continue;
      caller[size] = renumbered[id];
      frame[size] = this.frame[id];
      renumbered[id] = size++;
    }
    const cells = { ...this.cells, stack: this.cells.stack.map((id) => renumbered[id] || 1) };
    const own = Object.assign(Object.create(Profile.prototype), this, { size, caller, frame, cells });
    own.link();
    return (this.knownOwnOnly = own);
  }

  /** Marks the stacks whose function is not also among their callers, so recursion counts once. */
  findOutermost() {
    const isOutermost = new Uint8Array(this.size);
    const open = new Uint32Array(this.functions.length);
    for (let id = this.firstCallee[0]; id;) {
      isOutermost[id] = open[this.fn[id]]++ ? 0 : 1;
      let next = this.firstCallee[id];
      for (; id && !next; id = this.caller[id]) {
        open[this.fn[id]]--;
        next = this.nextSibling[id];
      }
      id = next;
    }
    return isOutermost;
  }
}
