"""Multiple choice: which option a file's ``answer`` means, and the order they are shown in."""

import random
import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_rukh._core.errors import InputError
from pytest_rukh._tasks.formats.text_case import TextCase
from pytest_rukh._tasks.parsing.plain_text import bare

_ADVICE = "say how answers are given, with `answer_is: text`, `letter`, `index` or `number`"
_LABELS = string.ascii_uppercase, "123456789"
_LABELLED = re.compile(
    r"(?s)[(\[]?(?P<label>[A-Za-z](?=[)\].:]| -)|\d(?=[)\]]|\. ))(?:[)\].:]+| -)\s*(?P<text>\S.*)"
)
_ABOUT_THE_REST = re.compile(
    r"\b(all|none|both|neither|either|any|each|some|one|two|more than one) (of )?(the )?"
    r"(\w+ )?(above|below|these|those|them|preceding|foregoing|options|choices|answers)\b"
    r"|^\W*(all|none|both|neither) (of )?(the )?(previous|listed|others?|two|three|four)\W*$"
    r"|^\W*(both|neither)( are \w+| is \w+)?\W*$|^\W*(all|none) (are|is) \w+\W*$"
    r"|\b(the|listed|mentioned|given) above\W*$"
    r"|\b(tod[ao]s|ningun[ao]|ambas|nenhuma|tutte|nessuna)\b.*\b(anteriores|precedenti|opciones)\b"
    r"|\b(toutes|aucune)\b.*\b(réponses|ci-dessus|précédentes)\b"
    r"|\b(alle|keine)\b.*\b(genannten|obigen|antworten)\b|以上",
    re.IGNORECASE,
)
_BY_PLACE = re.compile(
    r"((both|neither|either|only)( of)? )?the (first|last)"
    r"( two| three| (and|or|nor) (the )?(second|third|last))( options?| answers?| choices?)?\W*",
    re.IGNORECASE,
)
_BY_LETTER = re.compile(r"\b(?i:same as|options?|answers?|choices?) \(?[A-H]\b")
_NAMING_WORDS = r"both|either|neither|only|options?|answers?|choices?|same|as|all|of"
_JOINING_WORDS = r"and|or|nor|but|not|are|is|correct|true|y|et|und|ou|oder|son|correctas"
_JOINING_WORDS += r"|incorrect|false|right|wrong|the|above"


def as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _readings(entry: Mapping[str, Any]) -> dict[str, str]:
    """The option that the answer names, for each way of reading it that names one."""
    options = [str(as_text(option)) for option in entry["options"]]
    answer, found = str(as_text(entry.get("answer"))), {}
    if options.count(answer) == 1:
        found["text"] = answer
    if letter := re.fullmatch(r"\(?([A-Za-z])[.)]?", answer.strip()):
        position = string.ascii_uppercase.index(letter[1].upper())
        if position < len(options):
            found["letter"] = options[position]
    if digits := re.fullmatch(r"(\d{1,2})(\.0+)?", answer.strip()):
        for way, position in ("index", int(digits[1])), ("number", int(digits[1]) - 1):
            if 0 <= position < len(options):
                found[way] = options[position]
    return found


def way_of_answering(entries: Sequence[Mapping[str, Any]]) -> str | None:
    """Letters or indices, if every answer of the file is one and not every answer is a text."""
    readings = [found for found in map(_readings, entries) if found]  # the others are unusable
    if all("text" in found for found in readings):
        return None
    if all("letter" in found for found in readings):
        return "letter"
    counts_from_zero = any("number" not in found for found in readings)
    return "index" if counts_from_zero and all("index" in found for found in readings) else None


def meant_option(entry: Mapping[str, Any], answer_is: str | None, *, typed: bool) -> str:
    """The option that an answer means. In a ``typed`` file, quotes tell "1" from the index 1."""
    found, answer = _readings(entry), entry.get("answer")
    if answer_is in found:
        return found[answer_is]
    alike = [str(one) for one in entry["options"] if bare(str(one)) == bare(str(answer))]
    if not found and answer_is in (None, "text") and len(alike) == 1:
        return alike[0]
    if answer_is or not found:
        way = answer_is or "text"
        raise ValueError(f"the answer {answer!r} is not the {way} of exactly one of the options")
    if "text" in found and typed and isinstance(answer, str):
        found.pop("index", None)
    if "text" in found:
        found.pop("number", None)
    if len(set(found.values())) > 1 or found.keys() <= {"index", "number"}:
        ways = " and ".join(f"{option!r} as {way}" for way, option in found.items())
        raise InputError(f"the answer {answer!r} is ambiguous: it means {ways}; {_ADVICE}")
    return next(iter(found.values()))


def without_labels(options: Sequence[str]) -> list[str]:
    """``A)60 km`` is ``60 km``, if each option opens with the label of its place."""
    found = [_LABELLED.fullmatch(option) for option in options]
    labels = "".join(one["label"].upper() if one else "?" for one in found)
    if len(labels) < 2 or not any(all_of.startswith(labels) for all_of in _LABELS):
        return list(options)
    return without_labels([one["text"] for one in found if one])


def _names_others(option: str, count: int) -> bool:
    """Whether it names others, as "Both A and B" and "(a) or (c)", but not "Vitamins A and B"."""
    if _BY_PLACE.fullmatch(option) or _BY_LETTER.search(option):
        return True
    words = re.findall(r"\w+", option.lower())
    naming = [word for word in words if re.fullmatch(_NAMING_WORDS, word)]
    labels = set(string.ascii_lowercase[:count])
    labels |= {str(number + 1) for number in range(count)} if naming else set()
    named = [word for word in words if word in labels]
    rest = [word for word in words if word not in labels and word not in naming]
    only_names = all(re.fullmatch(_JOINING_WORDS, word) for word in rest)
    is_formula = re.search(r"[-+*/=<>^]", option)
    return only_names and not is_formula and len(named) >= (1 if naming else 2)


def shuffled_options(case: TextCase, seed: int) -> list[str]:
    """The options in a seeded order. "None of the above" stays, and "Both A and B" fixes all."""
    if any(_names_others(option, len(case.options)) for option in case.options):
        return list(case.options)
    rng = random.Random(f"options/{seed}/{case.identity or case.id}")
    places, stretch = [], 0
    for option in case.options:
        stays = bool(_ABOUT_THE_REST.search(option))
        places.append((stretch + stays, rng.random(), option))
        stretch += 2 * stays
    return [option for _, _, option in sorted(places)]
