// Which items an address asks for. The filter on the field "phase" is "where.phase".

const MOST_CHOICES = 100;
const NOT_FOR_FILTERS = [
  "fen", "said", "target", "top", "source", "export", "move", "best", "ended", "replies_sha256",
];

const labelsIn = (value) => (value === null ? [] : [value].flat().map(String));

// The labels of each field that has few enough of them to choose from.
function facetsOf(fields, size) {
  const facets = new Map();
  for (const [name, column] of Object.entries(fields)) {
    if (NOT_FOR_FILTERS.includes(name)) continue;
    const labels = new Set();
    for (let place = 0; place < size && labels.size <= MOST_CHOICES; place++) {
      if (typeof column[place] === "number") continue;
      for (const label of labelsIn(column[place])) labels.add(label);
    }
    labels.delete("");
    if (labels.size && labels.size <= MOST_CHOICES) {
      facets.set(name, [...labels].sort((a, b) => a.localeCompare(b, "en", { numeric: true })));
    }
  }
  return facets;
}

// An id alone is not trusted: game 12 of another file is another game.
function placeInRival(records, rival, place) {
  const other = rival.places.get(records.columns.id[place]);
  return rival.fields.fen?.[other] === records.fields.fen?.[place] ? other : undefined;
}

// In which of "answer" and "score" the rival's item differs.
function differences(records, rival, place) {
  const other = placeInRival(records, rival, place);
  if (other === undefined) return [];
  const answers = [records.answer(place), rival.answer(other)];
  return [
    !answers.includes(null) && answers[0] !== answers[1] && "answer",
    rival.columns.value[other] !== records.columns.value[place] && "score",
  ].filter(Boolean);
}

// Each has its `key` in the address, its `labels` to choose from, and `labelsAt` for an item's.
function filtersOf(records, rival) {
  const { entry, columns, fields } = records;
  const filters = [...records.facets].map(([name, labels]) => (
    { key: `where.${name}`, name, any: "all", labels, labelsAt: (place) => labelsIn(fields[name][place]) }));
  if (entry.has_verdicts) {
    const labelsAt = (place) => [columns.failed[place] ? "failed" : "passed"];
    filters.unshift({ key: "result", name: "result", any: "all", labels: ["failed", "passed"], labelsAt });
  }
  if (rival) {
    const hasAnswers = [records, rival].every((one) => one.answer(0) !== null);
    const labels = hasAnswers ? ["answer", "score"] : ["score"];
    const labelsAt = (place) => differences(records, rival, place);
    filters.push({ key: "by", name: "in its", any: labels.join(" or "), labels, labelsAt });
  }
  return filters;
}

// The chosen places, and the filters. A label's count is what choosing it would leave.
async function choose(records, rival, state) {
  const offered = filtersOf(records, rival);
  // An address may name a field that has no picker, or that no item has. It must still filter.
  for (const key of Object.keys(state)) {
    if (!key.startsWith("where.") || offered.some((filter) => filter.key === key)) continue;
    const name = key.slice("where.".length);
    const labelsAt = (place) => labelsIn((records.fields[name] ?? records.columns[name])?.[place] ?? null);
    offered.unshift({ key, name, any: "all", labels: [], labelsAt });
  }
  const filters = offered.map((filter) => (
    { ...filter, wanted: state[filter.key] ?? "", counts: new Map() }));
  const isFound = state.search ? await searchFor(state.search, records) : () => true;
  const places = [];
  for (const place of records.columns.id.keys()) {
    if (!isFound(place) || (rival && !differences(records, rival, place).length)) continue;
    const labels = filters.map((filter) => filter.labelsAt(place));
    const against = filters.filter(({ wanted }, at) => wanted && !labels[at].includes(wanted));
    if (!against.length) places.push(place);
    filters.forEach((filter, at) => {
      if (against.some((other) => other !== filter)) return;
      for (const label of labels[at]) filter.counts.set(label, (filter.counts.get(label) ?? 0) + 1);
    });
  }
  return { places, filters };
}

function filterPicker({ key, name, any, labels, wanted, counts }) {
  // An address may ask for a label that no item has, and the picker must show that.
  const offered = wanted && !labels.includes(wanted) ? [...labels, wanted] : labels;
  const choices = offered.map((label) => [label, `${label.slice(0, 50)} (${counted(counts.get(label) ?? 0)})`]);
  return picker(name, [["", any], ...choices], wanted, (value) => address.amend({ [key]: value, page: null }));
}

function filterPickers(entry, filters, state) {
  const rivals = rivalsOf(entry).map(({ row }) => [row, row]);
  const setBeside = (versus) => address.amend({ versus, result: null, page: null });
  return [
    ...filters.filter(({ key }) => key !== "by").map(filterPicker),
    rivals.length && picker("differs from", [["", "no other row"], ...rivals], state.versus ?? "", setBeside),
    ...filters.filter(({ key }) => key === "by").map(filterPicker),
  ];
}

function rivalsOf(entry) {
  return data.entries.filter((other) =>
    other.metric === entry.metric && other !== entry && "id" in other.columns);
}
