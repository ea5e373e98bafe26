// One item as a card: a board or passages of text, for one row or for two side by side.

const [HEAD_CHARACTERS, TAIL_LINES, TAIL_CHARACTERS] = [150, 7, 450];
const OF_THE_CASE = ["Asked", "Images", "Expected", "Reference calls"];

function arrowsOf({ said, rescue, expected, failed, is_illegal: isIllegal, fields }) {
  const isExport = fields.some(([name]) => name === "export");
  const meaning = isExport ? "the export" : "its answer";
  const arrows = [{
    move: said,
    kind: failed || isIllegal ? "said" : "chosen",
    meaning: isIllegal ? `${meaning}, not legal` : meaning,
    isIllegal,
  }];
  if (rescue) arrows.push({ move: rescue, kind: "rescue", meaning: "the rescue" });
  if (expected !== (rescue ?? said)) {
    arrows.push({ move: expected, kind: "expected", meaning: isExport ? "its source" : "expected" });
  }
  return arrows;
}

// Without its middle: a question and an answer both come at the end.
function shortened(text) {
  const head = text.split("\n", 1)[0].slice(0, HEAD_CHARACTERS);
  const tail = text.slice(-TAIL_CHARACTERS).split("\n").slice(-TAIL_LINES).join("\n");
  const leftOut = text.length - head.length - tail.length;
  if (leftOut < HEAD_CHARACTERS) return [text];
  return [head, element("i", { className: "gap" }, `… ${counted(leftOut)} more characters …`), tail];
}

function passagesElement(passages, inFull) {
  const elements = passages.flatMap(([title, text, place]) => {
    if (place === "setting") {
      return element("details", {}, element("summary", {}, title), element("pre", {}, text));
    }
    const words = inFull || title.endsWith("Checks") ? [text] : shortened(text);
    const content = text.trim() ? words : [element("i", {}, "nothing")];
    return [element("small", {}, title), element("pre", {}, ...content)];
  });
  return passages.length > 0 && element("div", { className: "passages" }, ...elements);
}

function fieldsElement(item, inFull) {
  const known = item.fields.filter(([, value]) => value !== null && value !== item.fen);
  const entries = [...(inFull ? [["value", item.value]] : []), ...known].flatMap(([name, value]) =>
    [element("dt", {}, name), element("dd", {}, labelsIn(value).join(", "))]);
  return element("dl", { className: "fields" }, ...entries);
}

// `shared` are the passages that stand once, above both sides.
function sideElement(item, row, shared, inFull) {
  const { fen, failed } = item;
  const verdict = failed === null ? "" : failed ? "fail" : "pass";
  const sentence = element("p", {},
    element("b", { className: verdict }, { fail: "✗ ", pass: "✓ " }[verdict], row && `${row}: `),
    fen ? withMovesSpelt(item.sentence, fen) : item.sentence);
  const own = item.passages.filter((passage) => (inFull || passage[2] === "card") && !isAmong(shared, passage));
  // With no board and no question, the fields are all that tells what the item is.
  const needsFields = !fen && !item.passages.some(([title]) => title.endsWith("Asked"));
  return element("div", { className: "side" },
    fen && diagram(fen, { flipped: !readFen(fen).white, arrows: arrowsOf(item) }),
    sentence,
    passagesElement(own, inFull),
    (inFull || needsFields) && fieldsElement(item, inFull));
}

const isAmong = (passages, [title, text]) => passages.some((one) => one[0] === title && one[1] === text);

async function itemElements(records, rival, place, inFull) {
  const other = rival ? placeInRival(records, rival, place) : undefined;
  const items = await Promise.all([records.item(place), ...(other === undefined ? [] : [rival.item(other)])]);
  const shared = items[0].passages.filter((passage) =>
    items[1] && OF_THE_CASE.includes(passage[0]) && isAmong(items[1].passages, passage));
  const sides = items.map((item, at) =>
    sideElement(item, items[1] && [records, rival][at].entry.row, shared, inFull));
  return [passagesElement(shared, inFull), element("div", { className: "sides" }, ...sides)];
}

async function cardElement(records, rival, place, state) {
  const id = records.columns.id[place];
  const link = element("a", { href: address.link({ ...state, item: id }) }, id);
  const parts = await itemElements(records, rival, place, false);
  const card = element("article", { className: "card" }, element("h3", {}, link), ...parts);
  card.classList.toggle("wide", Boolean(card.querySelector("pre")) && !card.querySelector(".board"));
  return card;
}
