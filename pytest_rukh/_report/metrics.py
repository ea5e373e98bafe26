"""The bundled metrics' order, and the question that each answers."""

from pytest_rukh._suite.gates import matches

_QUESTIONS = {
    "legality": "Is its first choice, unmasked, a legal move?",
    "legality_sampled": "Is a move drawn under its sampling legal?",
    "top1": "Is its first choice the move that was played?",
    "top3": "Is the move that was played among its first three?",
    "elo": "Which rating fits its results against the ladder?",
    "puzzles": "Does it find a puzzle's whole line?",
    "puzzles.<1000": "Does it solve puzzles rated under 1000?",
    "puzzles.*": "Does it solve the puzzles of this rating band?",
    "first_move_entropy": "How varied is its first move, in bits (at most 4.32)?",
    "elo.*": "What does it score against this rung?",
    "match.*": "By how many Elo does it lead this opponent?",
    "parity": "Does the export choose its source's move?",
    "task.*.repaired": "Is it right once the wrapping is mended?",
    "task.*.readable": "Can its reply be read as written?",
    "task.*.judgement": "Is it right, where it can be read?",
    "task.*.extended": "Does it also pass the added hidden cases?",
    "task.*.followup": "Does it complete a second request, and break nothing?",
    "task.*": "Does it complete these cases without help?",
    "cost.*.seconds": "How long does the task take, in seconds?",
    "cost.*.prompt_speed": "How many tokens a second does it read?",
    "cost.*.generation_speed": "How many tokens a second does it write?",
    "cost.*.memory_mb": "What is its server's peak memory, in MB?",
    "cost.*.draft_acceptance": "What share of the drafted tokens is accepted?",
}
_IN_ORDER = list(_QUESTIONS)[: list(_QUESTIONS).index("elo.*") + 1]


def question_of(metric: str) -> str:
    found = (question for pattern, question in _QUESTIONS.items() if matches(pattern, metric))
    return next(found, "The suite's own metric")


def metric_order(metric: str) -> tuple[int, str]:
    places = (place for place, pattern in enumerate(_IN_ORDER) if matches(pattern, metric))
    return next(places, len(_IN_ORDER)), metric
