"""The manual's reference pages list just what the code has."""

import re

import pytest
from suite_keys import EVAL_SETTINGS, SUITE_KEYS
from support import ROOT

import pytest_rukh
from pytest_rukh import plugin
from pytest_rukh._cli.main import _parser
from pytest_rukh._plugin.fixtures import Fixtures


def sections(page):
    """The rows of the tables under each heading, without the tables' own headings."""
    _, *parts = re.split(r"(?m)^#+ (.*)\n", (ROOT / "docs" / page).read_text())
    return {
        heading: [line.split("|")[1:] for line in text.splitlines() if line.startswith("| `")]
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
    }


def named(rows, column=0):
    return {name for row in rows for name in re.findall(r"`([\w-]+)[^`]*`", row[column])}


def test_every_command_and_option():
    written = {heading: named(rows) for heading, rows in sections("commands.md").items()}
    del written["Reference: commands and options"]
    plugin.pytest_addoption(options := pytest.Parser(_ispytest=True))
    real = {"pytest": {option.names()[0] for option in options.getgroup("rukh").options}}
    for name, parser in _parser()._actions[-1].choices.items():
        real[name] = {one.option_strings[-1] for one in parser._actions[1:] if one.option_strings}
    assert written == real


def test_every_suite_key():
    written = {heading: named(rows) for heading, rows in sections("suite-keys.md").items() if rows}
    assert written == SUITE_KEYS


def test_every_setting_of_an_eval():
    for row in sections("suite-keys.md")["Evals"]:
        [name] = named([row])
        assert named([row], column=1) == EVAL_SETTINGS[name], name


def test_every_public_name_and_fixture():
    written = sections("api.md")
    assert named(written["Names"]) == set(pytest_rukh.__all__)
    assert named(written["Fixtures"]) == {one for one in vars(Fixtures) if one.startswith("rukh_")}
