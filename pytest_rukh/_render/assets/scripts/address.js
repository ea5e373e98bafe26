// The address after the # is all the state that the page has, so that any view can be linked.

// Browsers refuse over 200 changes of address in ten seconds, and a held key would make more.
const WRITES_IN_A_BURST = 60;
const BURST_MS = 5000;
const SETTLED_MS = 200;

const address = {
  now: {},
  onChange: () => {},
  recentWrites: [],
  lateWrite: null,
  // How many steps of the history have been views, since the reader was last on the page itself.
  steps: -1,
  hash: null,
  afterClosing: null,

  follow(onChange) {
    this.onChange = onChange;
    addEventListener("popstate", () => this.read());
    this.read();
  },

  read() {
    clearTimeout(this.lateWrite);
    const isView = location.hash.includes("=");
    this.now = isView ? Object.fromEntries(new URLSearchParams(location.hash.slice(1))) : {};
    const closed = history.state?.steps === 0 && this.afterClosing;
    const stepsIfNew = this.now.view ? this.steps + (location.hash !== this.hash) : 0;
    this.steps = history.state?.steps ?? stepsIfNew;
    this.hash = location.hash;
    this.afterClosing = null;
    history.replaceState({ steps: this.steps }, "");
    // The first entry is a view too, when the reader came by a link to it.
    if (closed && this.now.view) this.replace(closed);
    else this.onChange();
  },

  // Leaves the views as Back would, so that Back does not then open them again.
  close(state) {
    this.replace(state);
    if (!this.steps) return;
    this.afterClosing = state;
    history.go(-this.steps);
  },

  link(state) {
    const set = Object.entries(state).filter(([, value]) => value || value === 0);
    return `#${new URLSearchParams(set)}`;
  },

  // A step that Back undoes.
  go(state) {
    history.pushState(null, "", this.link(state));
    this.read();
  },

  // A change within a view, so that Back still closes the view.
  amend(changes) {
    this.replace({ ...this.now, ...changes });
  },

  replace(state) {
    const link = this.link(state);
    this.now = Object.fromEntries(new URLSearchParams(link.slice(1)));
    const write = () => {
      history.replaceState({ steps: this.steps }, "", link);
      this.hash = location.hash;
    };
    clearTimeout(this.lateWrite);
    this.recentWrites = this.recentWrites.filter((time) => Date.now() - time < BURST_MS);
    if (this.recentWrites.length < WRITES_IN_A_BURST) {
      this.recentWrites.push(Date.now());
      write();
    } else {
      this.lateWrite = setTimeout(write, SETTLED_MS);
    }
    this.onChange();
  },

  whole(key, fallback) {
    const number = Number.parseInt(this.now[key], 10);
    return Number.isNaN(number) ? fallback : number;
  },
};
