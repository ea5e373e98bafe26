// The page of live play. The server holds the game; this shows it, and asks for each reply.

const { token, entrants } = JSON.parse(byId("data").textContent);
const seatForms = [new SeatForm("White", entrants, 0), new SeatForm("Black", entrants, 1)];
// `lookingAt` is a number of plies, when the reader has gone back in the move list.
// `pending` is the request that the server is working on, with the time at which it was made.
const table = { game: null, flipped: false, paused: false, lookingAt: null, timer: null, pending: null };
const handling = new Handling(byId("board"), (move) => step("move", move));
const WAITING_FOR = { new: "Loading the players.", look: "Waiting for the server." };
const WINNERS = { "1-0": ["White", "white"], "0-1": ["Black", "black"] };
let requests = Promise.resolve();

async function post(request) {
  const options = { method: "POST", headers: { "X-Token": token }, body: JSON.stringify(request) };
  const response = await fetch("/game", options).catch(() => {
    throw new Error("The server does not answer: start pytest-rukh play again, and reload.");
  });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

// One at a time, so that each is made with the answer to the one before.
function ask(makeRequest) {
  requests = requests.then(async () => {
    const request = makeRequest();
    if (!request) return;
    clearTimeout(table.timer);
    table.pending = { action: request.action, since: Date.now() };
    drawStatus();
    try {
      table.game = await post(request);
      byId("error").textContent = "";
      if (request.action !== "reply") table.lookingAt = null;
      if (request.action === "move") byId("typed").value = "";
      if (request.action in WAITING_FOR) sitDown();
    } catch (error) {
      byId("error").textContent = error.message;
      table.game = await post({ action: "look" }).catch(() => table.game);
      table.paused ||= request.action === "reply";
    }
    table.pending = null;
    awaitReply();
    draw();
    if (request.action === "new") byId("table").scrollIntoView({ block: "nearest" });
  });
}

function step(action, move) {
  const { turn } = table.game;
  // A take-back stands even if a reply comes first. A second click on a move does not.
  ask(() => (action === "take back" || turn === table.game?.turn) && { action, move, turn: table.game.turn });
}

function sitDown() {
  const { game } = table;
  table.paused = false;
  table.flipped = Boolean(game?.black.is_person && !game.white.is_person);
}

function awaitReply() {
  clearTimeout(table.timer);
  if (table.game?.awaits_reply && !table.paused) {
    table.timer = setTimeout(() => step("reply"), Number(byId("pace").value));
  }
}

function outcomeOf(game) {
  if (!(game.result in WINNERS)) return `${game.result}, ${game.ending}: a draw.`;
  const [side, seat] = WINNERS[game.result];
  const why = game.ending === "forfeit" ? ` ${moverIn(game).label} gave no legal move.` : "";
  return `${game.result}, ${game.ending}: ${side} (${game[seat].label}) wins.${why}`;
}

const moverIn = (game) => (readFen(game.fen).white ? game.white : game.black);

function statusOf({ game, pending, paused, lookingAt }) {
  if (pending?.action in WAITING_FOR) return WAITING_FOR[pending.action];
  if (!game) return "Choose the two sides, and start a new game.";
  if (lookingAt !== null) return `An earlier position: ply ${lookingAt} of ${game.moves.length}.`;
  if (game.failure) return game.failure;
  if (game.ending) return outcomeOf(game);
  if (moverIn(game).is_person) {
    return `Your move as ${readFen(game.fen).white ? "White" : "Black"}: drag, tap or type it.`;
  }
  return paused && !pending ? "Paused." : `${moverIn(game).label} is thinking.`;
}

function drawStatus() {
  const { game, lookingAt } = table;
  byId("status").textContent = statusOf(table);
  byId("status").className = game?.failure && lookingAt === null ? "fail" : "";
  byId("banner").className = lookingAt !== null ? "earlier" : game?.ending ? "over" : "";
  byId("latest").hidden = lookingAt === null;
  drawSeconds();
}

function drawSeconds() {
  const { pending, lookingAt } = table;
  const seconds = pending && lookingAt === null && Math.floor((Date.now() - pending.since) / 1000);
  byId("seconds").textContent = seconds ? `${seconds} s` : "";
}

function seatElement(side, { label, sampling, on_illegal: rule }) {
  return element("p", {}, `${side}: `, element("b", {}, label), sampling && ` (${sampling})`,
    rule && element("br", {}), rule && element("small", {}, `It ${rule}.`));
}

function lookAt(plies) {
  table.lookingAt = plies >= table.game.moves.length ? null : Math.max(plies, 0);
  draw();
}

function draw() {
  const { game, flipped, lookingAt } = table;
  drawStatus();
  byId("beside").hidden = !game;
  if (!game) {
    redraw(byId("board"), boardElement(START_FEN, {}));
    handling.offer([]);
    return;
  }

  const isWatched = !game.white.is_person && !game.black.is_person;
  byId("pause").hidden = !(game.awaits_reply && (isWatched || table.paused));
  byId("pause").textContent = table.paused ? "Go on" : "Pause";
  byId("take-back").hidden = byId("typed").parentNode.hidden = isWatched;
  byId("take-back").disabled = !game.can_take_back;
  redraw(byId("players"), seatElement("White", game.white), seatElement("Black", game.black));

  const plies = lookingAt ?? game.moves.length;
  const fen = lookingAt === null ? game.fen : fenAfter(null, game.moves.slice(0, plies));
  const arrows = attemptArrows(game, plies);
  redraw(byId("board"), diagram(fen, { flipped, lastMove: game.moves[plies - 1], arrows }));
  handling.offer(lookingAt === null ? game.legal : []);
  redraw(byId("thoughts"), ...thoughtElements(game, plies));
  redraw(byId("moves"), moveList(game, plies, lookAt));
  revealCurrentMoves(byId("moves"));
}

byId("seats").append(...seatForms.map((form) => form.body));
// The form has no submit button, so that Enter in one of its fields does not end the game.
byId("start").onclick = () => {
  const [white, black] = seatForms.map((form) => form.choice());
  if (byId("setup").reportValidity()) ask(() => ({ action: "new", white, black }));
};
byId("setup").onsubmit = (event) => event.preventDefault();
byId("typing").onsubmit = (event) => {
  event.preventDefault();
  if (table.lookingAt === null) step("move", byId("typed").value);
  else lookAt(Infinity);
};
byId("latest").onclick = () => lookAt(Infinity);
byId("pause").onclick = () => {
  table.paused = !table.paused;
  awaitReply();
  draw();
};
byId("flip").onclick = () => {
  table.flipped = !table.flipped;
  draw();
};
byId("take-back").onclick = () => step("take back");
byId("save").onclick = () => {
  const href = URL.createObjectURL(new Blob([table.game.pgn], { type: "application/x-chess-pgn" }));
  element("a", { href, download: "game.pgn" }).click();
};
addEventListener("keydown", ({ key, target, altKey, ctrlKey, metaKey }) => {
  const isInAField = target === byId("typed") ? target.value : target.matches("input, select");
  if (!table.game || isInAField || altKey || ctrlKey || metaKey) return;
  const by = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (by) lookAt((table.lookingAt ?? table.game.moves.length) + by);
  else if (/^[a-hkqrno0]$/i.test(key)) byId("typed").focus({ preventScroll: true });
});
setInterval(drawSeconds, 250);
draw();
ask(() => ({ action: "look" }));
