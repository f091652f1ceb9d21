// Reads the samples, whose layout is in core/profile/packed.h, and tells what each was spent on.
/* exported Profile, ACTIVITIES */
"use strict";

const ACTIVITIES = ["Application", "GC", "JIT compiler", "Runtime", "Kernel"];

class Profile {
  static APPLICATION = 0;
  static GC = 1;
  static COMPILER = 2;
  static RUNTIME = 3;
  static KERNEL = 4;

  /**
   * @param {string} packed
   * @param {boolean} isOffCpu
   */
  static async unpack(packed, isOffCpu) {
    const text = atob(packed);
    const compressed = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
    const stream = new Blob([compressed]).stream().pipeThrough(new DecompressionStream("deflate"));
    return new Profile(new Uint8Array(await new Response(stream).arrayBuffer()), isOffCpu);
  }

  /**
   * @param {Uint8Array} data
   * @param {boolean} isOffCpu
   */
  constructor(data, isOffCpu) {
    let at = 0;
    const number = () => {
      let value = 0;
      for (let scale = 1; ; scale *= 128) {
        value += (data[at] & 127) * scale;
        if (!(data[at++] & 128)) return value;
      }
    };
    const decoder = new TextDecoder();
    const text = () => {
      const size = number();
      return decoder.decode(data.subarray(at, (at += size)));
    };
    /** @type {<T>(read: () => T) => T[]} */
    const list = (read) => Array.from({ length: number() }, read);

    this.step = number() / 1e9;
    const unit = number();
    this.functions = list(() => ({ name: text(), module: text() }));
    this.frames = list(() => ({ fn: number(), kind: text(), includes: text() }));
    this.threads = list(() => ({ name: text(), pid: number(), tid: number() }));

    // These have an item for each stack. Stack 0 is the empty one, and callers come first.
    this.size = number() + 1;
    this.caller = new Uint32Array(this.size).map((_, id) => id && id - number());
    this.frame = new Uint32Array(this.size);
    /** @type {number[][]} */
    const callees = Array.from({ length: this.frames.length + 1 }, () => []);
    for (let id = 1; id < this.size; id++) {
      const known = callees[this.caller[id] ? this.frame[this.caller[id]] + 1 : 0];
      this.frame[id] = known[(number() || known.push(number())) - 1];
    }
    this.fn = this.frame.map((frame) => this.frames[frame]?.fn);
    this.firstCallee = new Uint32Array(this.size);
    this.nextSibling = new Uint32Array(this.size);
    for (let id = 1; id < this.size; id++) {
      this.nextSibling[id] = this.firstCallee[this.caller[id]];
      this.firstCallee[this.caller[id]] = id;
    }
    this.isOutermost = this.findOutermost();
    this.isLeafOnly = this.caller.every(
      (caller) => !caller || this.frames[this.frame[caller]].kind === "marker",
    );

    const cells = new Uint32Array(number());
    let stack = 0;
    this.cells = {
      stack: cells.map(() => (stack += number())),
      thread: cells.map(number),
      bucket: cells.map(number),
      count: cells.map(number),
      weight: Float64Array.from(cells, () => number() * unit),
    };
    this.activity = this.classify(isOffCpu);
    this.activityNames = [...ACTIVITIES];
    // .NET collects on the application's threads, where only symbols tell its GC from the rest.
    if (this.functions.some(({ name }) => name.startsWith("[unknown libcoreclr"))) {
      this.activityNames[Profile.GC] = "GC threads";
      this.activityNames[Profile.RUNTIME] = "Runtime and its GC";
    }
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

  /**
   * @param {{fn: number, kind: string}} frame
   * @returns {number | undefined} nothing for a library, which works for its caller
   */
  activityOf({ fn, kind }) {
    const { name, module } = this.functions[fn];
    if (["jit", "inlined", "interpreted", "stub"].includes(kind)) return Profile.APPLICATION;
    if (
      /^(WKS|SVR)::gc_heap::(garbage_collect|gc1)|^v8::internal::(Heap::Collect|Scaveng|ConcurrentMark)|^VM_(G1|Gen|Parallel|Serial)\w*(Collect|GC|Pause)/.test(
        name,
      )
    )
      return Profile.GC;
    if (/^libclrjit/.test(module) || /^v8::internal::(compiler|maglev)::/.test(name))
      return Profile.COMPILER;
    if (/^lib(jvm|coreclr|clrgc|j9)/.test(module) || /^v8::internal::/.test(name))
      return Profile.RUNTIME;
    return undefined;
  }

  /**
   * Each cell's place in ACTIVITIES.
   * @param {boolean} isOffCpu every wait ends in the kernel, so that says nothing
   */
  classify(isOffCpu) {
    const ofFrame = this.frames.map((frame) => this.activityOf(frame));
    const ofStack = new Uint8Array(this.size);
    for (let id = 1; id < this.size; id++) {
      const [outer, own] = [ofStack[this.caller[id]], ofFrame[this.frame[id]]];
      ofStack[id] = own === undefined || (own === Profile.RUNTIME && outer) ? outer : own;
    }
    const ofThread = this.threads.map(({ name }) => {
      if (
        /^(GC (Thread|Worker|Slave)|G1 |Z(Worker|Driver|Director)|Shenandoah|\.NET (BGC|Server GC))/.test(
          name,
        )
      )
        return Profile.GC;
      return /^(C[12] Compiler|JVMCI|JIT Compilation|\.NET Tiered)/.test(name)
        ? Profile.COMPILER
        : 0;
    });
    return this.cells.stack.map((stack, cell) =>
      !isOffCpu && this.frames[this.frame[stack]].kind === "kernel"
        ? Profile.KERNEL
        : ofThread[this.cells.thread[cell]] || ofStack[stack],
    );
  }
}
