"use strict";
// Names and generations only ever become text nodes.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function sortBy(heading) {
  const falling = heading.ariaSort !== "descending";
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = falling ? "descending" : "ascending";
  const order = (a, b) => {
    const [x, y] = [a, b].map((row) => row.cells[heading.cellIndex]);
    const known = [x, y].map((cell) => "order" in cell.dataset);
    if (known[0] !== known[1]) return known[1] - known[0]; // n/a stays last
    const rise = known[0]
      ? x.dataset.order - y.dataset.order
      : x.textContent.localeCompare(y.textContent, "en", { numeric: true });
    return falling ? -rise : rise;
  };
  for (const body of heading.closest("table").tBodies) body.append(...[...body.rows].sort(order));
}

// A position maps a square, such as "e4", to a FEN letter.
const START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w";
const FILES = "abcdefgh";
const GLYPHS = { k: "♚", q: "♛", r: "♜", b: "♝", n: "♞", p: "♟\ufe0e" };

function positionOf(fen) {
  const ranks = fen.split(" ")[0].replace(/\d/g, (count) => " ".repeat(count)).split("/");
  const squares = ranks.flatMap((rank, row) =>
    [...rank].map((piece, file) => [FILES[file] + (8 - row), piece.trim()]));
  return Object.fromEntries(squares);
}

function push(position, uci) {
  const [from, to, promotion] = [uci.slice(0, 2), uci.slice(2, 4), uci[4]];
  const piece = position[from];
  if (/p/i.test(piece) && from[0] !== to[0] && !position[to]) position[to[0] + from[1]] = "";
  if (/k/i.test(piece) && from[0] === "e" && "cg".includes(to[0])) {
    const [corner, beside] = to[0] === "g" ? "hf" : "ad";
    push(position, corner + from[1] + beside + from[1]);
  }
  position[from] = "";
  position[to] = !promotion ? piece : piece === "P" ? promotion.toUpperCase() : promotion;
}

function board(position, marks, flipped) {
  const squares = [];
  for (let index = 0; index < 64; index++) {
    const [file, rank] = [index % 8, 8 - Math.floor(index / 8)];
    const name = FILES[file] + rank;
    const piece = position[name] || "";
    const square = element("span", (file + rank) % 2 ? "dark" : "", GLYPHS[piece.toLowerCase()] || "");
    square.classList.toggle("white", /[A-Z]/.test(piece));
    for (const [mark, uci] of Object.entries(marks)) {
      square.classList.toggle(mark, /^([a-h][1-8]){2}/.test(uci) && uci.includes(name));
    }
    square.title = `${name} ${piece}`.trim();
    squares.push(square);
  }
  return element("div", "board", ...(flipped ? squares.reverse() : squares));
}

function showFailures({ title, file, items }) {
  byId("evidence-title").textContent = title;
  const key = items.some((item) => item.fen) ? " Red is the model's move; green, the one expected." : "";
  byId("evidence-file").textContent = `All are in ${file}.${key}`;
  byId("evidence-items").replaceChildren(...items.map(({ caption, fen, wrong, right, texts }) => {
    const words = element("figcaption", "", caption);
    if (fen) return element("figure", "", board(positionOf(fen), { wrong, right }, fen.includes(" b ")), words);
    const parts = texts.flatMap(([name, text]) => [element("small", "", name), element("pre", "", text)]);
    return element("figure", "text", words, ...parts);
  }));
  byId("evidence").showModal();
}

function gameFigure({ row, against, game }, ply) {
  const moves = game.moves.split(" ");
  const shown = Math.min(ply, moves.length);
  const position = positionOf(game.start || START);
  for (const move of moves.slice(0, shown)) push(position, move);
  const last = moves[shown - 1];
  const rescued = game.rescued_plies.includes(shown - 1);
  const white = game.colour === "white";
  const result = { 1: "1–0", 0.5: "½–½", 0: "0–1" }[white ? game.score : 1 - game.score];
  const players = white ? [row, against] : [against, row];
  const state = `ply ${shown} of ${moves.length}` + (last ? `: ${last}` : "") + (rescued ? ", rescued" : "");
  const ending = shown === moves.length ? `${result}, ${game.ending}` : "";
  return element("figure", "",
    board(position, { [rescued ? "wrong" : "moved"]: last }, !white),
    element("figcaption", "", `${players[0]} (White) v ${players[1]}`,
      element("div", rescued ? "rescued" : "", state), ending));
}

// Each choice is a label and the games that it puts side by side.
function choicesFor(row, rival) {
  const sheets = (met) => met.games.map((game) => ({ ...met, game }));
  const direct = data.met.filter((met) =>
    (met.row === row && met.against === rival) || (met.row === rival && met.against === row));
  if (direct.length) return direct.flatMap(sheets).map((sheet, n) => [String(n + 1), [sheet]]);
  const rungs = data.met.filter((met) => met.row === row && met.rung).sort((a, b) => b.rung - a.rung);
  return rungs.flatMap((own) => {
    const other = data.met.find((met) => met.row === rival && met.against === own.against);
    const pairs = other ? sheets(own).map((sheet, n) => [sheet, sheets(other)[n]]) : [];
    return pairs.map((pair, n) => [`each against ${own.against}, ${n + 1}`, pair.filter(Boolean)]);
  });
}

function openArena() {
  const [row, rival, game, ply, play] = ["row", "rival", "game", "ply", "play"].map(byId);
  const fill = (select, labels) => select.replaceChildren(...labels.map((label) => new Option(label, label)));
  const matches = data.met.filter((met) => !met.rung);
  const rows = [...new Set([...matches.flatMap((met) => [met.row, met.against]), ...data.met.map((met) => met.row)])];
  let choices = [];
  let timer = null;
  const sheets = () => choices[game.selectedIndex][1];
  const draw = () => byId("boards").replaceChildren(...sheets().map((sheet) => gameFigure(sheet, +ply.value)));
  const pause = () => { timer = clearInterval(timer); play.textContent = "Play"; };
  const step = (by) => { ply.value = +ply.value + by; draw(); if (ply.value === ply.max) pause(); };
  play.onclick = () => {
    if (timer) return pause();
    if (ply.value === ply.max) ply.value = 0;
    timer = setInterval(() => step(1), 500);
    play.textContent = "Pause";
  };
  byId("back").onclick = () => { pause(); step(-1); };
  byId("step").onclick = () => { pause(); step(1); };
  ply.oninput = () => { pause(); draw(); };
  game.onchange = () => {
    ply.max = Math.max(...sheets().map((sheet) => sheet.game.moves.split(" ").length));
    ply.value = 0;
    ply.oninput();
  };
  rival.onchange = () => {
    choices = choicesFor(row.value, rival.value);
    fill(game, choices.map(([label]) => label));
    game.onchange();
  };
  row.onchange = () => {
    const met = matches.flatMap((one) => one.row === row.value ? [one.against] : one.against === row.value ? [one.row] : []);
    const others = rows.filter((name) => name !== row.value && choicesFor(row.value, name).length);
    const rungs = data.met.filter((one) => one.rung && one.row === row.value).map((one) => one.against);
    fill(rival, [...new Set([...met, ...others, ...rungs])]);
    rival.onchange();
  };
  fill(row, rows);
  row.onchange();
}

for (const heading of document.querySelectorAll(".sortable thead th")) heading.onclick = () => sortBy(heading);
for (const button of document.querySelectorAll("[data-failed]")) {
  button.onclick = () => showFailures(data.failed[button.dataset.failed]);
}
byId("figures-of")?.addEventListener("change", ({ target }) => {
  document.querySelectorAll(".of-row").forEach((group, n) => { group.hidden = n !== target.selectedIndex; });
});
if (data.met.length) openArena();
