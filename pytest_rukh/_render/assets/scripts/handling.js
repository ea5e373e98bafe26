// A person's move: by dragging a piece, or by picking it and then its target, with a click or keys.

const PROMOTIONS = { q: "Queen", r: "Rook", b: "Bishop", n: "Knight" };
const CURSOR_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

class Handling {
  // `frame` holds each board in turn, and keeps the focus. `onMove` is given a move in UCI.
  constructor(frame, onMove) {
    Object.assign(this, { frame, onMove, cursor: [4, 6] });
    frame.onkeydown = (event) => this.onKey(event);
    byId("promotion").onkeydown = ({ key }) => key === "Escape" && this.closePromotion();
  }

  // Takes over the board that has just been drawn. `legal` are its moves in UCI.
  offer(legal) {
    const board = this.frame.querySelector(".board");
    Object.assign(this, { board, legal, drag: null, squares: [...board.querySelectorAll(".square")] });
    board.classList.toggle("live", legal.length > 0);
    board.onpointerdown = (event) => this.press(event);
    board.onpointermove = (event) => this.follow(event);
    board.onpointerup = (event) => this.release(event);
    board.onpointercancel = () => this.drop();
    // After a click, the arrow keys step through the game: neither the board nor a field takes them.
    board.onmousedown = (event) => {
      event.preventDefault();
      document.activeElement.blur();
    };
    this.closePromotion();
  }

  movesFrom(from, to = "") {
    return from ? this.legal.filter((move) => move.startsWith(from + to)) : [];
  }

  squareAt({ clientX, clientY }) {
    const { left, top, width } = this.board.getBoundingClientRect();
    const [column, row] = [clientX - left, clientY - top].map((x) => Math.floor((8 * x) / width));
    return [column, row].every((x) => x >= 0 && x < 8) ? this.squares[8 * row + column] : null;
  }

  get underCursor() {
    return this.squares[8 * this.cursor[1] + this.cursor[0]];
  }

  pick(name) {
    this.picked = name;
    for (const square of this.squares) {
      const own = square.dataset.square;
      square.classList.toggle("movable", this.movesFrom(own).length > 0);
      square.classList.toggle("picked", own === name);
      square.classList.toggle("target", this.movesFrom(name, own).length > 0);
      square.classList.toggle("cursor", square === this.underCursor);
    }
  }

  // Moves the picked piece there, or else picks the piece that stands there.
  touch(square) {
    byId("promotion").hidden = true;
    if (!this.moveTo(square)) this.pick(square.matches(".movable") ? square.dataset.square : null);
  }

  onKey(event) {
    if (event.target !== this.frame || event.altKey) return;
    if (event.key in CURSOR_STEPS) {
      this.cursor = this.cursor.map((x, axis) => clamp(x + CURSOR_STEPS[event.key][axis], 0, 7));
      this.pick(this.picked);
    } else if (event.key === "Enter" || event.key === " ") {
      this.touch(this.underCursor);
      if (!byId("promotion").hidden) byId("promotion").firstChild.focus();
    } else if (event.key === "Escape") {
      this.closePromotion();
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }

  press(event) {
    const square = this.squareAt(event);
    if (!square || event.button) return;
    this.touch(square);
    if (square.matches(".picked")) {
      this.drag = { square, x: event.clientX, y: event.clientY };
      square.classList.add("dragging");
      this.board.setPointerCapture(event.pointerId);
    }
  }

  follow({ clientX, clientY }) {
    if (!this.drag) return;
    const { square, x, y } = this.drag;
    square.firstChild.style.translate = `${clientX - x}px ${clientY - y}px`;
  }

  release(event) {
    const square = this.drag && this.squareAt(event);
    this.drop();
    if (square) this.moveTo(square);
  }

  drop() {
    if (!this.drag) return;
    this.drag.square.classList.remove("dragging");
    this.drag.square.firstChild.style.translate = "";
    this.drag = null;
  }

  // Whether the picked piece can go there.
  moveTo(square) {
    const moves = this.movesFrom(this.picked, square.dataset.square);
    if (moves.length === 1) this.onMove(moves[0]);
    if (moves.length > 1) this.offerPromotion(moves[0].slice(0, 4));
    return moves.length > 0;
  }

  offerPromotion(move) {
    const buttons = Object.entries(PROMOTIONS).map(([letter, name]) =>
      button(name, () => this.onMove(move + letter)));
    byId("promotion").replaceChildren(...buttons);
    byId("promotion").hidden = false;
  }

  closePromotion() {
    const choices = byId("promotion");
    if (choices.querySelector(":focus-visible")) this.frame.focus();
    choices.hidden = true;
    this.pick(null);
  }
}
