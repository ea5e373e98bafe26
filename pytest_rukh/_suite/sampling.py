"""How a model is asked for a move."""

from pydantic import Field

from pytest_rukh._suite.fields import Section

DEFAULT_HEADER_ELO = 1800


class Sampling(Section):
    """A temperature (0 is argmax), a top-k, and a rating to force into the prompt's header."""

    temperature: float = Field(default=0.0, ge=0)
    top_k: int | None = Field(default=None, ge=1)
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
