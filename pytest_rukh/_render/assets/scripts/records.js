// One measurement's items. An item is known by its place in the columns.

class Records {
  static opened = new Map();

  static open(entry) {
    if (!this.opened.has(entry)) this.opened.set(entry, this.load(entry));
    return this.opened.get(entry);
  }

  static async load(entry) {
    const [columns, fields] = await Promise.all([entry.columns, entry.fields].map(unpackEach));
    const whole = entryOf(entry.row, entry.whole);
    const hasItems = whole && "id" in whole.columns;
    return new Records(entry, columns, fields, hasItems ? await Records.open(whole) : null);
  }

  constructor(entry, columns, fields, whole) {
    Object.assign(this, { entry, columns, fields, whole });
    this.places = new Map(columns.id.map((id, place) => [id, place]));
    this.facets = facetsOf(fields, columns.id.length);
    this.texts = null;
  }

  // A part's records leave out what the whole's hold, such as a task's replies.
  async passages(place) {
    const key = this.entry.passages[Math.floor(place / data.chunk)];
    if (key) return (await unpack(key))[place % data.chunk];
    const inTheWhole = this.whole?.places.get(this.columns.id[place]);
    return inTheWhole === undefined ? [] : this.whole.passages(inTheWhole);
  }

  answer(place) {
    return this.columns.answer[place] ?? this.whole?.answer(this.whole.places.get(this.columns.id[place])) ?? null;
  }

  async item(place) {
    const at = (columns) => Object.entries(columns).map(([name, column]) => [name, column[place]]);
    const passages = await this.passages(place);
    return { ...Object.fromEntries(at(this.columns)), fields: at(this.fields), passages };
  }

  // All that is said of each item but its setting, in lower case. It is made at the first search.
  searchable() {
    this.texts ??= this.gatherTexts();
    return this.texts;
  }

  async gatherTexts() {
    const columns = [this.columns.sentence, this.columns.fen, this.columns.id, ...Object.values(this.fields)];
    const hasPassages = this.entry.passages.length || this.whole?.entry.passages.length;
    const texts = [];
    for (let place = 0; place < this.entry.n; place++) {
      const words = columns.map((column) => column[place]);
      for (const [, text, shownIn] of hasPassages ? await this.passages(place) : []) {
        if (shownIn !== "setting") words.push(text);
      }
      texts.push(plain(words.join(" ")).toLowerCase());
    }
    return texts;
  }
}
