"""Numbers that remember how they were written, for the places where text was meant.

``revision: 1.10`` and ``temperature: 0.70`` look alike to a parser. Validation turns a number into
text with ``str``, so the first comes out as "1.10" and the second stays the number 0.7.
"""


class _SpeltInt(int):
    spelling: str

    def __str__(self) -> str:
        return self.spelling


class _SpeltFloat(float):
    spelling: str

    def __str__(self) -> str:
        return self.spelling


def spelt_int(spelling: str, value: int) -> int:
    if str(value) == spelling:
        return value
    number = _SpeltInt(value)
    number.spelling = spelling
    return number


def spelt_float(spelling: str, value: float | None = None) -> float:
    if value is None:
        value = float(spelling)
    if str(value) == spelling:
        return value
    number = _SpeltFloat(value)
    number.spelling = spelling
    return number
