// Drawing a position: the board, its arrows, and what is said under it.

const SVG = "http://www.w3.org/2000/svg";
const GLYPHS = { k: "♚", q: "♛", r: "♜", b: "♝", n: "♞", p: "♟\ufe0e" };

// Columns and rows count from the top left corner, as the board is shown.
function placeOf(square, flipped) {
  const [column, row] = [FILES.indexOf(square[0]), 8 - square[1]];
  return flipped ? [7 - column, 7 - row] : [column, row];
}

function pieceElement(piece) {
  const className = isWhitePiece(piece) ? "piece white" : "piece";
  return element("span", { className }, GLYPHS[piece.toLowerCase()]);
}

function squareElement(name, piece, { flipped, lastMove }) {
  const [column, row] = placeOf(name, flipped);
  const square = element("div", { className: "square" }, piece && pieceElement(piece));
  square.classList.toggle("dark", (column + row) % 2 === 1);
  square.classList.toggle("moved", Boolean(lastMove?.includes(name)));
  square.dataset.square = name;
  if (piece) square.dataset.piece = piece;
  if (column === 0) square.dataset.rank = name[1];
  if (row === 7) square.dataset.file = name[0];
  return square;
}

function arrowElement({ move, kind, isIllegal }, flipped) {
  const [x, y] = placeOf(move.slice(0, 2), flipped);
  const [toX, toY] = placeOf(move.slice(2, 4), flipped);
  const length = Math.hypot(toX - x, toY - y);
  const degrees = (Math.atan2(toY - y, toX - x) * 180) / Math.PI;
  const neck = length - 0.42;
  const arrow = document.createElementNS(SVG, "polygon");
  const outline = `0.15,-0.08 ${neck},-0.08 ${neck},-0.24 ${length},0 ${neck},0.24 ${neck},0.08 0.15,0.08`;
  arrow.setAttribute("points", outline);
  arrow.setAttribute("transform", `translate(${x + 0.5} ${y + 0.5}) rotate(${degrees})`);
  arrow.classList.add(kind);
  arrow.classList.toggle("illegal", Boolean(isIllegal));
  arrow.dataset.move = move;
  return arrow;
}

// An arrow is a `move` in UCI, a `kind` that colours it, and a `meaning` for the key.
function boardElement(fen, { flipped = false, lastMove = null, arrows = [] }) {
  const { pieces } = readFen(fen);
  const names = [8, 7, 6, 5, 4, 3, 2, 1].flatMap((rank) => [...FILES].map((file) => file + rank));
  if (flipped) names.reverse();
  const squares = names.map((name) => squareElement(name, pieces[name], { flipped, lastMove }));
  const overlay = document.createElementNS(SVG, "svg");
  overlay.classList.add("arrows");
  overlay.setAttribute("viewBox", "0 0 8 8");
  overlay.append(...arrows.map((arrow) => arrowElement(arrow, flipped)));
  return element("div", { className: "board", role: "img", ariaLabel: fen }, ...squares, overlay);
}

function fenElement(fen) {
  const field = element("input", { value: fen, readOnly: true, ariaLabel: "FEN" });
  const copy = button("Copy", async () => {
    field.select();
    await navigator.clipboard.writeText(fen);
    copy.textContent = "Copied";
  });
  return element("div", { className: "fen" }, field, copy);
}

function diagram(fen, options) {
  const arrows = (options.arrows ?? []).filter((arrow) => isUci(arrow.move));
  const lichess = element("a", { target: "_blank", rel: "noreferrer" }, "Analyse on Lichess");
  lichess.href = `https://lichess.org/analysis/${fen.replaceAll(" ", "_")}`;
  const meanings = new Map(arrows.map(({ kind, meaning }) => [meaning, kind]));
  const key = [...meanings].map(([meaning, kind]) => element("span", { className: kind }, meaning));
  const caption = element("figcaption", {},
    element("div", {}, `${readFen(fen).white ? "White" : "Black"} to move. `, lichess),
    element("div", { className: "key" }, ...key.flatMap((entry) => [entry, " "])),
    fenElement(fen));
  const board = boardElement(fen, { ...options, arrows });
  return element("figure", { className: "diagram" }, board, caption);
}
