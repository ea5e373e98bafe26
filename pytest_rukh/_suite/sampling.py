"""How a model is asked for a move."""

from typing import Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from pytest_rukh._suite.fields import Section

DEFAULT_HEADER_ELO = 1800
ReasoningLevel = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Sampling(Section):
    """A temperature (0 is argmax), then three cuts in this order, and a rating for the header."""

    temperature: float = Field(default=0.0, ge=0)
    top_k: int | None = Field(default=None, ge=1)
    top_p: float | None = Field(default=None, gt=0, le=1)
    min_p: float | None = Field(default=None, ge=0, le=1)
    header_elo: int | None = Field(default=None, ge=0, le=4000)

    @property
    def is_greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1

    def greedy(self) -> "Sampling":
        """Argmax under the same header."""
        return Sampling(header_elo=self.header_elo)

    def canonical(self) -> "Sampling":
        """One spelling for samplings that choose alike, so that they share their work."""
        return self.greedy() if self.is_greedy else self

    def header(self, real_rating: int | None = None) -> int:
        if self.header_elo is not None:
            return self.header_elo
        return DEFAULT_HEADER_ELO if real_rating is None else real_rating

    def describe(self) -> str:
        cuts = {"top-k": self.top_k, "top-p": self.top_p, "min-p": self.min_p}
        named = [f"{name} {value:g}" for name, value in cuts.items() if value is not None]
        return ", ".join([f"temperature {self.temperature:g}", *named])

    @model_serializer(mode="wrap")
    def _without_unset_cuts(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leaves out newer keys that are unset, so that the dump in an older lock matches."""
        dump: dict[str, Any] = serialize(self)
        for key in "top_p", "min_p":
            if getattr(self, key) is None:
                dump.pop(key, None)
        return dump
