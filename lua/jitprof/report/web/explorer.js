// The lower card of the report: the tabs, the search and the choice of frames that they share.
/* exported Explorer */
"use strict";

class Explorer {
  /**
   * @param {Profile} profile
   * @param {Choice} choice
   * @param {{flame: FlamePanel, methods: Methods, threads: Threads, processes?: Processes}} panels
   */
  constructor(profile, choice, panels) {
    this.choice = choice;
    this.profile = profile;
    this.panels = panels;
    this.tabs = new Tabs(Object.keys(panels), profile.isLeafOnly ? "methods" : "flame");
    this.search = new Search(byId("search-bar"));
    /** @type {{words: string, matches?: boolean[]}} */
    this.found = { words: "" };

    this.hasOwnFrames = profile.frames.some(({ isOwn }) => isOwn);
    byId("own").onclick = () => urlState.set({ own: urlState.get("own") ? "" : "1" });
    onKey("a", () => byId("own").hidden || byId("own").click());
  }

  /** Whether each function matches, if there is a search. */
  get matches() {
    const { words } = Search;
    if (words !== this.found.words) {
      const test = Search.test();
      this.found = { words, matches: test && this.profile.functions.map(({ name }) => test(name)) };
    }
    return this.found.matches;
  }

  /**
   * @param {View} view
   * @param {boolean[]} matches
   */
  describeMethods(view, matches) {
    const weight = view.matchedWeight(matches);
    if (weight) return `${percent(weight / view.weight)} matched`;
    // The last function is the page's own, for samples that have no frame of the application.
    if (!matches.slice(0, -1).includes(true)) return "No method matches";
    return urlState.get("own") ? "No match among these frames" : "No match in these samples";
  }

  /** A button that keeps only the threads whose names match, if there are any. */
  offerThreads() {
    const count = this.choice.matching(Search.words).filter(Boolean).length;
    if (!count) return "";
    const button = element("button.plain", `Choose ${count} ${count > 1 ? "threads" : "thread"}`);
    button.id = "choose-threads";
    button.title = "Keep only the threads whose names match";
    button.onclick = () => {
      urlState.set({ thread: `name:${Search.words}`, search: "" });
    };
    return button;
  }

  /** @param {View} view */
  show(view) {
    const { matches, search } = this;
    const { flame, methods, threads, processes } = this.panels;
    const tab = this.tabs.show();
    const isOwnOnly = Boolean(urlState.get("own"));
    byId("own").ariaPressed = `${isOwnOnly}`;
    const hasFrames = tab === "flame" || tab === "methods";
    byId("own").hidden = !hasFrames || !(this.hasOwnFrames || isOwnOnly);
    if (tab === "threads") {
      search.show([this.offerThreads() || "No thread matches"]);
      threads.show(view, this.choice.matching(Search.words));
      return;
    }
    if (tab === "processes") {
      search.show([`${percent(processes?.show(view, Search.test("thread")) ?? 0)} matched`]);
      return;
    }
    const found = matches ? [this.describeMethods(view, matches), this.offerThreads()] : [];
    if (tab === "methods") {
      search.show(found);
      methods.show(view, matches);
      return;
    }
    flame.show(view, matches);
    search.show(found, flame.graph.stepper(), flame.graph.describeMatches());
  }
}
