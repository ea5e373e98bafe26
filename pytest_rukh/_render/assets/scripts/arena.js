// The view of a measurement's games, move by move. Another row's game can stand beside it.

const MOVE_MS = 500;

class GamesView {
  constructor(entry) {
    this.entry = entry;
    this.title = `Games of ${entry.row}: ${entry.title}`;
    this.timer = null;
    this.ply = 0;
    this.lastPly = 0;
    this.pickedFor = null;
    this.pickers = element("div", { className: "controls" });
    this.games = element("div", { className: "games" });
    this.playButton = button("Play", () => (this.timer ? this.pause() : this.play()));
    this.slider = element("input", { type: "range", min: 0, ariaLabel: "Ply" });
    this.slider.oninput = () => this.seek(this.slider.valueAsNumber);
    const transport = element("div", { className: "controls" },
      button("◀", () => this.seek(this.ply - 1), { ariaLabel: "Step back" }),
      this.playButton,
      button("▶", () => this.seek(this.ply + 1), { ariaLabel: "Step forward" }),
      this.slider);
    const help = "The left and right arrow keys step, and Home and End jump. "
      + "An illegal attempt is in brackets, and opens its position. A red move is the rescue that replaced it.";
    this.body = element("div", {}, this.pickers, transport, this.games, element("small", {}, help));
  }

  async show(state) {
    const games = await unpack(this.entry.games);
    const number = clamp(address.whole("game", 1), 1, games.length);
    const sides = [[this.entry.row, games[number - 1]]];
    const beside = this.otherRows().find(({ row }) => row === state.beside);
    const twin = beside && (await unpack(beside.games)).find((game) => isSameSeat(game, sides[0][1]));
    if (twin) sides.push([beside.row, twin]);
    if (state !== address.now) return;

    this.lastPly = Math.max(...sides.map(([, game]) => game.moves.length));
    this.ply = clamp(address.whole("ply", 0), 0, this.lastPly);
    Object.assign(this.slider, { max: this.lastPly, value: this.ply });
    this.showPickers(games, number, beside);
    this.games.classList.toggle("beside", sides.length > 1);
    redraw(this.games,
      ...sides.map(([row, game]) => gameElement(row, game, this.ply, (ply) => this.seek(ply))),
      beside && !twin && element("p", {}, `${beside.row} did not play this game.`));
    revealCurrentMoves(this.games);
  }

  otherRows() {
    const { metric } = this.entry;
    return data.entries.filter((other) => other.games && other.metric === metric && other !== this.entry);
  }

  // Not at every ply, which would close a picker that is open.
  showPickers(games, number, beside) {
    const picked = JSON.stringify([number, beside?.row]);
    if (picked === this.pickedFor) return;
    this.pickedFor = picked;
    const played = data.entries.filter((entry) => entry.games);
    const openOther = (place) => {
      const { row, metric } = played[place];
      address.go({ view: "games", row, metric });
    };
    const chooseGame = (game) => {
      this.pause();
      address.amend({ game, ply: null });
    };
    const others = this.otherRows().map(({ row }) => [row, row]);
    redraw(this.pickers,
      picker("games of", played.map(({ row, title }, place) => [place, `${row}: ${title}`]),
        played.indexOf(this.entry), openOther),
      picker("game", games.map((game, place) => [place + 1, gameLabel(game, place + 1)]),
        number, chooseGame),
      others.length && picker("beside", [["", "no other row"], ...others], beside?.row ?? "",
        (row) => address.amend({ beside: row })));
  }

  seek(ply) {
    this.pause();
    this.stepTo(ply);
  }

  stepTo(ply) {
    this.ply = clamp(ply, 0, this.lastPly);
    address.amend({ ply: this.ply });
  }

  play() {
    if (this.ply === this.lastPly) this.stepTo(0);
    this.playButton.textContent = "Pause";
    this.timer = setInterval(() => {
      this.stepTo(this.ply + 1);
      if (this.ply === this.lastPly) this.pause();
    }, MOVE_MS);
  }

  pause() {
    clearInterval(this.timer);
    this.timer = null;
    this.playButton.textContent = "Play";
  }

  leave() {
    this.pause();
  }

  onKey(event) {
    const plies = { ArrowLeft: this.ply - 1, ArrowRight: this.ply + 1, Home: 0, End: this.lastPly };
    const isShortcut = event.altKey || event.ctrlKey || event.metaKey;
    if (isShortcut || !(event.key in plies)) return;
    event.preventDefault();
    this.seek(plies[event.key]);
  }
}

const isSameSeat = (a, b) => a.item === b.item && a.colour === b.colour && a.against === b.against;

// Whether the row made the move at this ply, and not its opponent.
function isOwnPly({ start, colour }, ply) {
  return (readFen(start ?? START_FEN).white === (colour === "white")) === (ply % 2 === 0);
}

function gameLabel(game, number) {
  const { outcome, result, colour, against, rescued } = game;
  const own = rescued.filter((ply) => isOwnPly(game, ply)).length;
  const rescues = own ? `, ${own} of its moves rescued` : "";
  return `${number}. ${outcome} ${result} as ${colour} against ${against}${rescues}`;
}

// What a language model wrote for the last move shown, and for the one that it never made.
function replyElements(row, game, shownPlies) {
  const isAtTheEnd = shownPlies === game.moves.length;
  const replies = game.replies.filter(({ ply }) => ply === shownPlies - 1 || (isAtTheEnd && ply === shownPlies));
  const passages = replies.flatMap(({ ply, text, verdict, reasoning }) => {
    const who = isOwnPly(game, ply) ? row : game.against;
    return [[`${who} reasoned`, reasoning], [`${who} replied (${verdict})`, text]];
  });
  return passages.filter(([, text]) => text).flatMap(([title, text]) =>
    [element("small", {}, title), element("pre", {}, text)]);
}

function gameElement(row, game, wantedPly, onChoose) {
  const ply = Math.min(wantedPly, game.moves.length);
  const isWhite = game.colour === "white";
  const [white, black] = isWhite ? [row, game.against] : [game.against, row];
  const board = diagram(fenAfter(game.start, game.moves.slice(0, ply)), {
    flipped: !isWhite,
    lastMove: game.moves[ply - 1],
    arrows: attemptArrows(game, ply),
  });
  const score = element("div", {},
    element("h3", {}, `${white} (White) v ${black}`),
    element("p", {}, `${game.result}, ${game.ending}. Ply ${ply} of ${game.moves.length}.`),
    moveList(game, ply, onChoose),
    ply in game.comments && element("p", { className: "fail" },
      `Here ${isOwnPly(game, ply) ? row : game.against} tried a move that is not legal (${game.comments[ply]}).`),
    ...replyElements(row, game, ply));
  return element("div", { className: "game" }, board, score);
}
