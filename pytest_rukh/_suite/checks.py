"""How a reply is checked: the rule of a whole task, or one of a case's weighted checks."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from pytest_rukh._suite.fields import CodeAddress, Section
from pytest_rukh._user_code.patterns import checked_pattern

Match = Literal["exact", "contains", "regex", "number", "math", "json_schema"]


def _tolerance(value: str) -> str:
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e-?\d{1,2})? ?%?", value):
        raise ValueError(f"expected a number such as 0.01, or a share such as 1%, not {value!r}")
    return value


def _one_or_many(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Accepted = Annotated[list[str], BeforeValidator(_one_or_many)]


class Matching(Section):
    """What is taken from a reply, and how that is compared with the accepted answers."""

    extract: Annotated[str, AfterValidator(checked_pattern)] | None = None
    match: Match | None = None
    tolerance: Annotated[str, AfterValidator(_tolerance)] | None = None
    decimal_comma: bool = False
    json_schema: dict[str, JsonValue] | None = None
    scorer: CodeAddress | None = None

    @property
    def compared_as(self) -> Match:
        return self.match or ("exact" if self.json_schema is None else "json_schema")

    @model_validator(mode="after")
    def _one_way_to_compare(self) -> Self:
        if self.scorer and (self.match or self.json_schema is not None):
            raise ValueError("a `scorer` takes the place of `match`; for both, write two `checks`")
        is_open = self.match is None and not self.scorer and not isinstance(self, Check)
        if (self.tolerance or self.decimal_comma) and self.match != "number" and not is_open:
            raise ValueError("`tolerance` and `decimal_comma` need `match: number`")
        if self.json_schema is not None and self.compared_as != "json_schema":
            raise ValueError(f"`json_schema` does not go with `match: {self.match}`")
        return self


class Check(Matching):
    """One check on a reply. A case earns their weighted mean, or 0 if a ``required`` one fails."""

    name: str | None = None
    weight: float = Field(default=1, ge=0)
    required: bool = False
    accept: Accepted = []
    absent: bool = False  # it passes where it would otherwise fail

    @model_validator(mode="before")
    @classmethod
    def _numbers_keep_their_value(cls, data: Any) -> Any:
        """As text, the number 1.459 would be 1459 under a decimal comma. 1.4590 is not."""
        if not isinstance(data, dict) or not data.get("decimal_comma") or "accept" not in data:
            return data
        accept = [
            f"{one}0" if isinstance(one, float) and re.search(r"\.\d{3}$", str(one)) else one
            for one in _one_or_many(data["accept"])
        ]
        return data | {"accept": accept}
