// The page: opens whichever view its address names.

class MessageView {
  constructor(title, ...words) {
    this.title = title;
    this.body = element("p", {}, ...words);
  }

  show() {}
}

function viewFor({ row, metric, item }) {
  const entry = entryOf(row, metric);
  if (!entry) return new MessageView("Not in this report", `It has no items of ${metric} for ${row}.`);
  if (entry.left_out) {
    const why = `The page holds at most ${data.most_megabytes} MB of items, and these did not fit. `;
    const how = element("code", {}, "pytest-rukh show");
    return new MessageView(`${entry.title} of ${row}`, why, how, " lists them from the report's folder.");
  }
  if (entry.games) return new GamesView(entry);
  return item ? new OneItemView(entry, item) : new ItemsView(entry);
}

const dialog = byId("view");
const shown = { key: null, view: null };
// So that Back from an item returns to the same place in its list.
const listScroll = { link: null, top: 0 };

function openView(state) {
  const key = state.view ? JSON.stringify([state.row, state.metric, state.item]) : null;
  if (key === shown.key) return false;
  const isListOrItem = state.view === "items";
  if (shown.view instanceof ItemsView && isListOrItem && state.item) {
    Object.assign(listScroll, { link: address.link({ ...state, item: null }), top: dialog.scrollTop });
  } else if (!isListOrItem) {
    listScroll.link = null;
  }
  shown.view?.leave?.();
  Object.assign(shown, { key, view: key && viewFor(state) });
  if (!shown.view) {
    dialog.close();
    return false;
  }
  byId("view-title").textContent = shown.view.title;
  byId("view-body").replaceChildren(shown.view.body);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  return true;
}

async function showAddress() {
  const state = address.now;
  // A link that names no sort leaves the tables as they are, and a view's address takes it along.
  if (state.view && shownSort && !state.sort) return address.amend({ sort: shownSort });
  showSort(state.sort ?? shownSort);
  const isNew = openView(state);
  dialog.ariaBusy = "true";
  await shown.view?.show(state);
  if (state !== address.now) return;
  dialog.ariaBusy = "false";
  if (isNew && address.link(state) === listScroll.link) dialog.scrollTop = listScroll.top;
}

byId("close").onclick = () => dialog.close();
dialog.onclose = () => {
  if (address.now.view && !dialog.open) address.close({ sort: shownSort });
};
addEventListener("keydown", (event) => shown.view?.onKey?.(event));
offerSorting();
address.follow(showAddress);
