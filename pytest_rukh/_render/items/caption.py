"""One item in a sentence, and the moves to draw on its board."""

import re
from typing import NamedTuple

from pytest_rukh._core.results.result import Item
from pytest_rukh._render.items.browsing import failed, is_fen, piece_at
from pytest_rukh._render.items.values import Evidence, objects_in
from pytest_rukh._report.schema import Measurement

UCI = re.compile(r"\b[a-h][1-8][a-h][1-8][qrbn]?\b")
NO_DELIVERY = "no delivery"  # a fault with several causes, which the outcome tells apart
_KING_TAKES_ROOK = {"e1h1": "e1g1", "e1a1": "e1c1", "e8h8": "e8g8", "e8a8": "e8c8"}
# Why a case failed, by how its reply or its run ended.
_ENDINGS = {
    "truncated": "its reply was cut off, and so earns nothing",
    "out of turns": "it ran out of turns",
    "unreadable": "its reply could not be read",
    "does not fit": "the prompt does not fit its context",
    "abstention": "it made no call",
    "finished": "it ended with no reply",
}


class Telling(NamedTuple):
    """An item in a sentence, with its position and the moves to draw on it.

    ``said`` is the model's own attempt, and ``rescue`` what replaced it if it was not legal.
    """

    sentence: str
    fen: str | None = None
    said: str | None = None
    rescue: str | None = None
    expected: str | None = None
    is_illegal: bool | None = None


def tell(measurement: Measurement, item: Item) -> Telling:
    evidence = item.evidence
    last = evidence.get("last")
    if isinstance(last, dict) and is_fen(last.get("fen")):
        return _puzzle(item, last)
    is_of_an_export = "export" in evidence and "source" in evidence
    if not is_fen(evidence.get("fen")):
        return Telling(
            _export_on_text(measurement, item) if is_of_an_export else _verdict(measurement, item)
        )
    if is_of_an_export:
        return _export(measurement, item)
    return _position(measurement, item)


def _words(said: object) -> str:
    text = str(said)
    if UCI.fullmatch(text):
        return text
    return f"“{text[:60]}”" if text else "nothing"


def _judged(said: object, cause: object) -> str:
    """A move in words. With a ``cause``, it is called not legal."""
    if not cause:
        return _words(said)
    detail = "" if cause in ("illegal", True) else f" ({cause})"
    return f"{_words(said)}, which is not legal{detail}"


def _moves(value: object) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [move for move in values if isinstance(move, str) and UCI.fullmatch(move)]


def _position(measurement: Measurement, item: Item) -> Telling:
    evidence, fen, sentences = item.evidence, item.evidence["fen"], []
    said, cause = evidence.get("said"), evidence.get("illegal") or evidence.get("verdict")
    judged = next(iter(_moves(evidence.get("move"))), None)
    is_rescued = judged and said not in (None, judged) and not _names(str(said), judged, fen)
    is_illegal = is_rescued or bool(cause and cause != "legal") or evidence.get("move", "") is None
    if said is not None and is_illegal:
        sentences.append(f"It tried {_judged(said, cause or 'illegal')}.")
        if is_rescued:
            sentences.append(f"In its place, {judged} was judged.")
    elif said is not None:
        sentences.append(f"It answered {_words(said)}{', which is legal' if cause else ''}.")
    if top := _moves(evidence.get("top")):
        sentences.append(f"Its likeliest moves were {', '.join(top)}.")
    expected = _moves(evidence.get("target")) or _moves(evidence.get("best"))
    if expected:
        sentences.append(f"The move to find was {' or '.join(expected)}.")
    probability = evidence.get("probability")
    if expected and isinstance(probability, float):
        sentences.append(f"It gave that move {100 * probability:.3g} %.")
    if avoid := _moves(evidence.get("avoid")):
        sentences.append(f"The move to avoid was {' and '.join(avoid)}.")
    if measurement.scale != "rate" or not sentences:
        sentences.append(_verdict(measurement, item))
    attempt = None if said is None else str(said if is_illegal else judged or said)
    # Of several right moves, the one that it found needs no arrow beside it.
    to_find = attempt if attempt in expected else next(iter(expected), None)
    rescue = judged if is_rescued else None
    return Telling(" ".join(sentences), fen, attempt, rescue, to_find, is_illegal or None)


def _export(measurement: Measurement, item: Item) -> Telling:
    evidence = item.evidence
    source, export = str(evidence["source"]), str(evidence["export"])
    cause = evidence.get("illegal")
    if source == export:
        cause = cause or evidence.get("source_illegal")
        sentence = f"Both play {_judged(export, cause)}."
    else:
        sentence = f"The export plays {_judged(export, cause)}."
        sentence += f" Its source plays {_judged(source, evidence.get('source_illegal'))}."
        margin = evidence.get("margin")
        if isinstance(margin, int | float):
            sentence += f" The source prefers its own by {margin:.3g} logits."
    if measurement.scale != "rate":
        sentence += f" {_verdict(measurement, item)}"
    return Telling(sentence, evidence["fen"], export, None, source, bool(cause) or None)


def _export_on_text(measurement: Measurement, item: Item) -> str:
    source, export = item.evidence["source"], item.evidence["export"]
    if isinstance(source, dict) and isinstance(export, dict):
        old, new = (cause_of_failure(one) or "it passed" for one in (source, export))
        return f"Its source: {old}. The export: {new}."
    sentence = f"The export expects {export}, and its source {source}."
    sentence = f"Both expect {export}." if source == export else sentence
    return sentence if measurement.scale == "rate" else f"{sentence} {_verdict(measurement, item)}"


def _puzzle(item: Item, last: Evidence) -> Telling:
    """A puzzle, told at the move where its line was lost, or else at its last."""
    said, move, target = str(last.get("said")), last.get("move"), str(last.get("target"))
    played = next(iter(_moves(move)), None)
    rescue = None
    if played is None:
        deed = f"it tried {_words(said)}, which is not legal"
    elif said == played:
        deed = f"it played {played}"
    elif _names(said, played, last["fen"]):
        deed = f"it said {_words(said)}, which was taken as {played}"
        said = played
    else:
        rescue = played
        deed = f"it tried {_words(said)}, which is not legal, and the rescue played {played}"
    required, rating = item.evidence.get("required"), item.evidence.get("rating")
    if item.value:
        sentence = f"Solved: on the last move {deed}."
    else:
        found = item.evidence.get("found")
        step = found + 1 if isinstance(found, int) else "?"
        sentence = f"On move {step} of {required} {deed}. The solution was {target}."
    sentence += f" The puzzle is rated {rating}."
    return Telling(sentence, last["fen"], said, rescue, target, bool(rescue or not played) or None)


def _names(said: str, move: str, fen: str) -> bool:
    """Whether the words are another spelling of the move."""
    piece = piece_at(fen, move[:2])
    if UCI.fullmatch(said):
        return piece == "K" and _KING_TAKES_ROOK.get(said) == move
    if said.startswith(("O-O", "0-0")):
        side = "c" if said.count("-") == 2 else "g"
        return piece == "K" and move[0] == "e" and move[2] == side
    named_piece = said[0] if said.startswith(tuple("NBRQK")) else "P"
    return named_piece == piece and move[2:4] in said


def _verdict(measurement: Measurement, item: Item) -> str:
    evidence = item.evidence
    if "ending" in evidence and "colour" in evidence:
        outcome = {1.0: "won", 0.0: "lost"}.get(item.value, "drew")
        return f"It {outcome} as {evidence['colour']} ({evidence['ending']})."
    if measurement.scale == "match":
        return f"It scored {2 * item.value:g} of 2 in this pair of games."
    has_failed = failed(measurement, item)
    both = objects_in([evidence.get("before"), evidence.get("after")])
    if len(both) == 2 and all("fault" in one for one in both):
        old, new = (cause_of_failure(one) or "it passed" for one in both)
        change = "Gained" if item.value > 0 else "Lost" if item.value < 0 else "Unchanged"
        return f"{change}. Before: {old}. After: {new}."
    if has_failed is None or measurement.scale != "rate":
        return f"Its value is {item.value:.4g}."
    if not has_failed:
        return "It passed."
    sentence = "It failed"
    if 0 < item.value < 1:
        sentence = f"It got {100 * item.value:.3g} % of the credit"
    if evidence.get("failing_step") and len(objects_in(evidence.get("replies"))) > 1:
        sentence += f" at step {evidence['failing_step']}"
    if evidence.get("stage"):
        sentence += f" at the stage {evidence['stage']}"
    cause = cause_of_failure(evidence) or evidence.get("outcome")
    sentence = f"{sentence}: {cause}." if cause else f"{sentence}."
    is_own_score = measurement.about.role != "part"
    if is_own_score and not item.value and str(evidence.get("fault")).startswith("failed check"):
        checks = objects_in(evidence.get("checks"))
        if any(check.get("credit") and check.get("weight") for check in checks):
            sentence += " A required check failed, so the others earn nothing."
    if passes := objects_in(evidence.get("passes")):
        right = sum(one.get("value") == 1 for one in passes)
        sentence += f" This is pass {evidence.get('pass')}; {right} of {len(passes)} were right."
    return sentence


def cause_of_failure(evidence: Evidence) -> str | None:
    """Why a case failed, in words. None if it did not."""
    if not evidence.get("fault"):
        return None
    fault, outcome = str(evidence["fault"])[:300].rstrip("."), str(evidence.get("outcome"))
    if outcome == "truncated" and _every_reply_ended(evidence):
        return "it wrote only reasoning"
    if fault in (NO_DELIVERY, outcome):
        return _ENDINGS.get(outcome, fault)
    if not fault.startswith("failed check"):
        return fault
    checks = objects_in(evidence.get("checks"))
    missed = [f"“{check.get('name')}”" for check in checks if not check.get("passed")]
    noun = "checks" if missed[1:] else "check"
    cause = f"it missed the {noun} {', '.join(missed)}" if missed else fault
    return f"{_ENDINGS[outcome]}, and {cause}" if outcome == "out of turns" else cause


def _every_reply_ended(evidence: Evidence) -> bool:
    replies = objects_in(evidence.get("replies"))
    return bool(replies) and all(reply.get("finished") for reply in replies)
