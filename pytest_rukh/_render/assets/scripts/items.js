// The view of a measurement's items: a page of cards, or one item in full.

const PAGE_SIZE = 24;
const WITHHELD = "A private bench: its cases, answers and generations are withheld.";

class ItemsView {
  // The search field outlives a redrawing, so that typing goes on undisturbed.
  constructor(entry) {
    this.entry = entry;
    this.search = element("input", { type: "search", ariaLabel: "search" });
    this.search.oninput = () => address.amend({ search: this.search.value, page: null });
    this.pickers = element("div", { style: "display: contents" });
    this.list = element("div", {});
    const controls = element("div", { className: "controls filters" },
      this.pickers, element("label", {}, "search", this.search));
    this.body = element("div", {},
      element("p", {}, entry.question, " ", entry.private && WITHHELD), controls, this.list);
    this.title = `${entry.title} of ${entry.row}`;
  }

  async show(state) {
    const [records, rival] = await openWithRival(this.entry, state);
    const { places, filters } = await choose(records, rival, state);
    const pages = Math.max(Math.ceil(places.length / PAGE_SIZE), 1);
    const page = clamp(address.whole("page", 1), 1, pages);
    const shown = places.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE);
    const cards = await Promise.all(shown.map((place) => cardElement(records, rival, place, state)));
    if (state !== address.now) return; // a later address has overtaken this one

    this.search.value = state.search ?? "";
    redraw(this.pickers, ...filterPickers(this.entry, filters, state));
    const by = filters.at(-1);
    const differing = rival ? `, on which ${rival.entry.row} has another ${by.wanted || by.any}` : "";
    const count = `${counted(places.length)} of ${counted(this.entry.n)} ${this.entry.unit}${differing}`;
    redraw(this.list,
      element("p", { id: "count", role: "status" }, count),
      pages > 1 && pager(page, pages),
      element("div", { className: rival ? "cards paired" : "cards" }, ...cards),
      pages > 1 && pager(page, pages));
  }
}

class OneItemView {
  constructor(entry, id) {
    this.entry = entry;
    this.body = element("div", {});
    this.title = `${entry.title} of ${entry.row}: ${id}`;
  }

  async show(state) {
    const [records, rival] = await openWithRival(this.entry, state);
    const place = records.places.get(state.item);
    const back = element("a", { href: address.link({ ...state, item: null }) }, `All ${this.entry.unit}`);
    const sides = place === undefined
      ? [element("p", {}, "This report has no such item.")]
      : await itemElements(records, rival, place, true);
    redraw(this.body, element("p", {}, back, " ", this.entry.private && WITHHELD), ...sides);
  }
}

function openWithRival(entry, state) {
  const rival = rivalsOf(entry).find(({ row }) => row === state.versus);
  return Promise.all([Records.open(entry), rival && Records.open(rival)]);
}

function pager(page, pages) {
  const turnTo = (number) => {
    byId("view").scrollTop = 0;
    address.amend({ page: clamp(number, 1, pages) });
  };
  const field = element("input", { type: "number", min: 1, max: pages, value: page, ariaLabel: "page" });
  field.onchange = () => turnTo(Math.round(field.valueAsNumber) || 1);
  return element("nav", { className: "controls" },
    button("Previous", () => turnTo(page - 1), { disabled: page === 1, ariaLabel: "Previous" }),
    element("label", {}, `page, of ${counted(pages)}`, field),
    button("Next", () => turnTo(page + 1), { disabled: page === pages, ariaLabel: "Next" }));
}
