// Which threads and processes the address chooses, and what to call them.
/* exported Choice */
"use strict";

/**
 * @typedef {{pid: number, name: string, main?: string, runtime?: string, host?: string,
 *   pod?: string, container?: string}} Process
 * @typedef {{key: string, kind: string, name: string}} Place
 */

class Choice {
  /**
   * @param {any} data the page's
   * @param {Profile} profile
   */
  constructor(data, profile) {
    /** @type {number} what a merge or a store adds to the ids of a later process with one pid */
    this.idStep = data.id_step;
    /** @type {Process[]} */
    const listed = data.processes;
    this.processes = new Map(
      listed.map((process) => [process.pid, { ...process, places: Choice.placesOf(process) }]),
    );
    /** @type {Map<number, number>} */
    const uses = new Map();
    // A thread that changed its name is listed under each.
    this.all = profile.threads.map((thread) => {
      const use = (uses.get(thread.tid) ?? 0) + 1;
      uses.set(thread.tid, use);
      return {
        ...thread,
        key: `tid:${thread.tid}${use > 1 ? `.${use}` : ""}`,
        pool: thread.name.replace(/\d+$/, "*"),
        process: this.processes.get(thread.pid),
      };
    });
  }

  /**
   * A pid or tid as its host had it. The second process with that pid is "#2".
   * @param {number} id
   */
  hostId(id) {
    const earlier = Math.floor(id / this.idStep);
    return `${id % this.idStep}${earlier ? ` #${earlier + 1}` : ""}`;
  }

  /**
   * What a process is in, from the outside in, and last the process itself.
   * @param {Process} process
   * @returns {Place[]}
   */
  static placesOf({ pid, name, main, host, pod, container }) {
    const places = [
      { key: `host:${host}`, kind: "host", name: host ?? "" },
      { key: `pod:${pod}`, kind: "pod", name: pod ?? "" },
      { key: `container:${pod ?? host}/${container}`, kind: "container", name: container ?? "" },
      { key: `pid:${pid}`, kind: "process", name: main ?? (name || "[no name]") },
    ];
    return places.filter((place) => place.name);
  }

  /**
   * "worker-*" would also match worker-io on the command line, so a pool reads "worker-N".
   * @param {string} pool
   */
  static poolName(pool) {
    return pool.replace(/\*$/, "N") || "[no name]";
  }

  /** For each thread, whether its process is chosen. */
  inProcesses() {
    const key = urlState.get("process");
    return this.all.map(
      ({ process }) => !key || Boolean(process?.places.some((place) => place.key === key)),
    );
  }

  /**
   * For each thread, whether a search finds it by its name or by its tid on the host.
   * @param {string} words
   */
  matching(words) {
    const test = Pattern.search(words, "thread");
    return this.all.map(({ name, tid }) => test(name) || `${tid % this.idStep}` === words);
  }

  /** For each thread, whether it is chosen. */
  threads() {
    const [key, isInProcess] = [urlState.get("thread"), this.inProcesses()];
    const isNamed = key.startsWith("name:") && this.matching(key.slice(5));
    return this.all.map((thread, id) => {
      if (!isInProcess[id]) return false;
      if (isNamed) return isNamed[id];
      return !key || key === thread.key || key === `pool:${thread.pool}`;
    });
  }

  /** @param {Process} process */
  describe({ name, main, pid, pod, container }) {
    return `${main ?? name}, ${pod ?? container ?? `pid ${this.hostId(pid)}`}`;
  }

  /** @param {string} key */
  processLabel(key) {
    for (const { pid, places } of this.processes.values()) {
      const place = places.find((each) => each.key === key);
      if (place?.kind === "process") return `${place.name} (pid ${this.hostId(pid)})`;
      if (place) return `${place.kind} ${place.name}`;
    }
    return key.replace(":", " ");
  }

  /** @param {string} key */
  threadLabel(key) {
    const thread = this.all.find((each) => each.key === key);
    if (thread) return `${thread.name || "[no name]"} (tid ${this.hostId(thread.tid)})`;
    if (key.startsWith("pool:")) return `threads ${Choice.poolName(key.slice(5))}`;
    return key.replace(/^name:/, "threads:").replace(":", " ");
  }

  /** @returns {string[][]} each key of the address that chooses something, and what to call that */
  labels() {
    const [process, thread] = [urlState.get("process"), urlState.get("thread")];
    return [
      ["process", process && this.processLabel(process)],
      ["thread", thread && this.threadLabel(thread)],
    ].filter(([, label]) => label);
  }
}
