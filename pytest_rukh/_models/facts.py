"""What is known of a loaded model. Its digest keys the model's jobs."""

from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

MAX_PLIES = 196
GAMES_AT_ONCE = 64
CACHE_BYTES = 640_000_000  # for the keys and values of one model's games, on the CPU
FamilyFacts = dict[str, Any]  # what one family adds to `ModelFacts`


def cache_bytes_on_gpu(total_bytes: int) -> int:
    """The memory for one decoder's games. More would gain less than another worker does."""
    return min(max(total_bytes // 32, CACHE_BYTES), 2_000_000_000)


@dataclass(frozen=True)
class Traits:
    """What a player needs and what it can give.

    A ``masked`` player only ever names legal moves. One that ``ranks_all_moves`` can waste a
    place among its first three on an illegal one.
    """

    needs_history: bool = False
    distribution: bool = False
    masked: bool = False
    repeatable: bool = True
    max_plies: int = MAX_PLIES
    games_at_once: int = GAMES_AT_ONCE
    parameters: int | None = None
    ranks_all_moves: bool = False
    legal_by_nature: bool = False  # its kind knows the rules, as an engine does


class Remarks(TypedDict):
    """The notes and the flag that go onto a model's rows."""

    notes: list[str]
    flag: str | None


class ModelFacts(TypedDict):
    """Everything about a model that can change its answers."""

    family: str
    file: NotRequired[str]
    file_sha256: str | None
    weights_sha256: str | None
    settings: dict[str, Any]
    runtime: dict[str, str]
    traits: dict[str, Any] | None
    reads_text: bool
    sees_images: bool
    repeatable: bool
    # It could change unseen, so nothing that it did is kept for the next run.
    volatile: bool
    version: NotRequired[int]
    chess_remarks: NotRequired[Remarks]
    text_remarks: NotRequired[Remarks]
    context: NotRequired[int]
    full_context: NotRequired[int]
    drafting: NotRequired[dict[str, str] | None]
    # For the reader alone. Left out of the digest.
    observed: NotRequired[dict[str, Any]]
