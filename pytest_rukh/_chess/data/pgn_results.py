"""Who beat whom, from the tags of a PGN file. The moves are not replayed."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pytest_rukh._chess.data.chess_files import chess_lines
from pytest_rukh._chess.data.pgn import PgnGame, in_plain_signs, split_games
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.stats.rating.rating_list import Meeting

_WHITE_SCORE = {"1-0": 1.0, "0-1": 0.0, "1/2-1/2": 0.5, "½-½": 0.5}
# On the opponent's side of a seeded ladder's games, as in [BlackLadder "even point"].
EVEN_POINT_TAG = "Ladder", "even point"
TOURNAMENT_EVENT = "tournament"
_UNKNOWN = ("", "?", "-")


class GameResult(NamedTuple):
    """One game's result, which is None if it is unfinished. Tag names are in lower case."""

    white: str
    black: str
    white_score: float | None
    tags: Mapping[str, str]

    def score_of(self, player: str) -> float:
        assert self.white_score is not None
        return self.white_score if player == self.white else 1 - self.white_score

    def opponent_of(self, player: str) -> str:
        return self.black if player == self.white else self.white

    def is_for_even_point(self, player: str) -> bool:
        name, value = EVEN_POINT_TAG
        return self._opponents_tag(player, name) == value

    def opponents_elo(self, player: str) -> int | None:
        tag = self._opponents_tag(player, "Elo")
        return round(float(tag)) if re.fullmatch(r"-?\d{1,4}(\.\d+)?", tag) else None

    def _opponents_tag(self, player: str, name: str) -> str:
        side = "black" if player == self.white else "white"
        return self.tags.get(side + name.lower(), "").strip()


def player_name(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def read_results(
    path: Path, player: str | None = None, encoding: str | None = None
) -> Iterator[GameResult]:
    """Each game's result. With a ``player``, only its games' contradictions are errors."""
    seen = set()
    for game in split_games(chess_lines(path, encoding), path):
        if game.tags.get("event") == TOURNAMENT_EVENT and "termination" in game.tags:
            # A report has each game of a tournament in both players' files, which users join.
            whole = *game.tags.values(), game.movetext
            if whole in seen:
                continue
            seen.add(whole)
        white, black = (player_name(game.tags.get(side, "?")) for side in ("white", "black"))
        score = _white_score(game, path) if player in (None, white, black) else None
        yield GameResult(white, black, score, game.tags)


def _white_score(game: PgnGame, path: Path) -> float | None:
    last_word, tag = "".join(game.movetext.split()[-1:]), game.tags.get("result", "").strip()
    ending = _WHITE_SCORE.get(in_plain_signs(last_word))
    score = _WHITE_SCORE.get(in_plain_signs(tag), ending)
    if ending not in (None, score):
        raise InputError(f"{path}:{game.line}: the Result tag and the moves' result disagree")
    return score


def why_unusable(game: GameResult) -> str | None:
    if game.white == game.black:
        return "against itself"
    return "unfinished" if game.white_score is None else None


def is_anonymous(game: GameResult) -> bool:
    return game.white in _UNKNOWN or game.black in _UNKNOWN


def meetings_of(games: Sequence[GameResult]) -> list[Meeting]:
    """Two games of one round with swapped colours are a pair, as fastchess writes them.

    Where most of two players' games have no partner, theirs is no paired match, whatever rounds
    they happen to share.
    """
    by_players = defaultdict(list)
    for game in games:
        by_players[min(game.white, game.black), max(game.white, game.black)].append(game)
    meetings = []
    for (first, second), played in by_players.items():
        groups = _paired(played, first)
        sizes = Counter(map(len, groups))
        if sizes[1] > sizes[2]:
            groups = [(game.score_of(first),) for game in played]
        meetings += [Meeting(first, second, scores) for scores in groups]
    return meetings


def _paired(games: Sequence[GameResult], player: str) -> list[tuple[float, ...]]:
    rounds = defaultdict(list)
    for game in games:
        rounds[game.tags.get("round", "").strip()].append(game)
    groups: list[tuple[float, ...]] = []
    for name, played in rounds.items():  # joined files use a round's number more than once
        as_white = [game.score_of(player) for game in played if game.white == player]
        as_black = [game.score_of(player) for game in played if game.black == player]
        pairs = 0 if name in _UNKNOWN else min(len(as_white), len(as_black))
        groups += zip(as_white[:pairs], as_black[:pairs], strict=True)
        groups += [(score,) for score in as_white[pairs:] + as_black[pairs:]]
    return groups
