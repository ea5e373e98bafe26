// A game's moves, with each illegal attempt before the move that followed it.

// `game` has `start`, `san`, `rescued` and `comments`. `onChoose` is given a number of plies.
function moveList(game, shownPlies, onChoose) {
  const start = readFen(game.start ?? START_FEN);
  const offset = start.white ? 0 : 1;
  const entries = game.san.flatMap((san, ply) => {
    const isWhites = (ply + offset) % 2 === 0;
    const number = start.number + Math.floor((ply + offset) / 2);
    const prefix = isWhites ? `${number}. ` : ply === 0 ? `${number}… ` : "";
    const move = button(prefix + san, () => onChoose(ply + 1));
    move.classList.toggle("rescued", game.rescued.includes(ply));
    move.ariaCurrent = String(ply + 1 === shownPlies);
    return [attemptElement(game, ply, onChoose), move];
  });
  const forfeit = attemptElement(game, game.san.length, onChoose);
  return element("div", { className: "moves" }, ...entries, forfeit);
}

function attemptElement({ comments }, ply, onChoose) {
  if (!(ply in comments)) return null;
  const link = element("a", { className: "attempt", href: "#" }, `(${comments[ply]})`);
  link.onclick = (event) => {
    event.preventDefault();
    onChoose(ply);
  };
  return link;
}

// Scrolls only the list, so that the board stays where it is.
function revealCurrentMoves(parent) {
  for (const move of parent.querySelectorAll(".moves [aria-current=true]")) {
    move.parentNode.scrollTop = move.offsetTop - move.parentNode.clientHeight / 2;
  }
}

// What was tried in the position after so many plies, and the rescue if there was one.
function attemptArrows(game, plies) {
  const attempts = game.comments[plies]?.match(UCI) ?? [];
  const arrows = attempts.map((move) => ({ move, kind: "said", meaning: "illegal attempt", isIllegal: true }));
  if (game.rescued.includes(plies)) {
    arrows.push({ move: game.moves[plies], kind: "rescue", meaning: "the rescue" });
  }
  return arrows;
}
