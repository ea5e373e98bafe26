"""A file's encoding is settled from its first megabyte, once."""

import itertools

import ftfy
import pytest

from pytest_rukh._core.files import read_lines, read_text


@pytest.mark.parametrize(
    ("encoding", "letter"),
    [*itertools.product(["utf-8", "utf-16-le", "utf-16-be"], "é踊😀"), ("cp1252", "é")],
)
def test_the_first_megabyte_may_end_anywhere_in_a_character(tmp_path, encoding, letter):
    bom = "" if encoding == "cp1252" else "\ufeff"
    for shift in range(3):
        text = "a" * shift + f"{letter * 100}\n" * 11_000
        (path := tmp_path / f"{shift}.txt").write_bytes((bom + text).encode(encoding))
        assert read_text(path, None, newline="") == text


def test_it_is_settled_again_only_when_the_file_changes(tmp_path, monkeypatch):
    path, heads, guess = tmp_path / "a.csv", [], ftfy.guess_bytes
    monkeypatch.setattr(ftfy, "guess_bytes", lambda head: heads.append(head) or guess(head))
    for encoding in "utf-8", "cp1252":
        path.write_bytes("André\n".encode(encoding))
        assert [*read_lines(path), *read_lines(path)] == ["André\n"] * 2
    assert len(heads) == 2
