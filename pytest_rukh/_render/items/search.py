"""Finding words or a move in an item. The page's ``search.js`` follows the same rules."""

import re
import unicodedata
from collections.abc import Iterable

from pytest_rukh._render.items.browsing import piece_at
from pytest_rukh._render.items.caption import Telling

_AS_TYPED = str.maketrans("‘’“”‐–—−", "''\"\"----")
_MOVE = re.compile(r"([NBRQKnrqk])?([a-h])?([1-8])?[-x]?([a-h][1-8])=?([QRBNqrbn])?[+#]?")
_CASTLING = re.compile(r"[O0o]-[O0o](-[O0o])?[+#]?")


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).translate(_AS_TYPED).split())


class Search:
    def __init__(self, query: str) -> None:
        query = _plain(query)
        self._words = query.lower()
        self._piece: str | None = None
        self._uci: str | None = None
        if castling := _CASTLING.fullmatch(query):
            file = "c" if castling[1] else "g"
            self._piece, self._uci = "K", f"e1{file}1|e8{file}8"
        elif move := _MOVE.fullmatch(query):
            piece, file, rank, target, promotion = move.groups("")
            self._piece = piece.upper() or (None if file and rank else "P")
            file = file or ("[a-h]" if piece else target[0])
            self._uci = f"{file}{rank or '[1-8]'}{target}{promotion.lower() or '[qrbn]?'}"

    def finds(self, telling: Telling, texts: Iterable[object]) -> bool:
        text = _plain(" ".join(map(str, [telling.sentence, telling.fen or "", *texts]))).lower()
        if not (self._uci and telling.fen):
            return self._words in text
        for move in re.findall(rf"\b(?:{self._uci})\b", telling.sentence):
            if self._piece in (None, piece_at(telling.fen, move[:2])):
                return True
        # As a language model wrote it, and not as a part of a FEN or of another move.
        return bool(re.search(rf"(?<![\w/-]){re.escape(self._words)}(?![\w/-])", text))
