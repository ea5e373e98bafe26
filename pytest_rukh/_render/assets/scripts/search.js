// Finding words or a move in an item, by the same rules as `show --search`.

const TYPED_MOVE = /^([NBRQKnrqk])?([a-h])?([1-8])?[-x]?([a-h][1-8])=?([QRBNqrbn])?[+#]?$/;
const TYPED_CASTLING = /^[O0o]-[O0o](-[O0o])?[+#]?$/;

const plain = (text) => text.normalize("NFKC")
  .replace(/[‘’]/g, "'").replace(/[“”]/g, '"').replace(/[‐–—−]/g, "-").replace(/\s+/g, " ").trim();

// The piece that the query names, if any, and a pattern for its move in UCI.
function moveIn(query) {
  const castling = TYPED_CASTLING.exec(query);
  if (castling) return { piece: "K", uci: castling[1] ? "e1c1|e8c8" : "e1g1|e8g8" };
  const [isMove, piece, file, rank, target, promotion] = TYPED_MOVE.exec(query) ?? [];
  return isMove && {
    piece: piece?.toUpperCase() ?? (file && rank ? null : "P"),
    uci: (file ?? (piece ? "[a-h]" : target[0])) + (rank ?? "[1-8]") + target + (promotion?.toLowerCase() ?? "[qrbn]?"),
  };
}

// A test of an item's place.
async function searchFor(typed, records) {
  const [texts, query] = [await records.searchable(), plain(typed)];
  const [words, move] = [query.toLowerCase(), moveIn(query)];
  if (!move) {
    // A sentence may be copied as the page spells it.
    const inUci = words.replace(/[nbrqk]?([a-h][1-8])-([a-h][1-8])/g, "$1$2");
    return (place) => texts[place].includes(words) || texts[place].includes(inUci);
  }
  const uci = new RegExp(`\\b(?:${move.uci})\\b`, "g");
  // As a language model wrote it, and not as a part of a FEN or of another move.
  const written = new RegExp(`(?:^|[^\\w/-])${words.replace("+", "\\+")}(?![\\w/-])`);
  const { fen, sentence } = records.columns;
  return (place) => {
    if (!fen[place]) return texts[place].includes(words);
    const isByThePiece = (one) => readFen(fen[place]).pieces[one.slice(0, 2)]?.toUpperCase() === move.piece;
    return sentence[place].match(uci)?.some((one) => !move.piece || isByThePiece(one)) || written.test(texts[place]);
  };
}
