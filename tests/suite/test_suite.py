import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, suite_of

from pytest_rukh import evaluate
from pytest_rukh._chess.evals import elo as strength
from pytest_rukh._core.errors import InputError
from pytest_rukh._run.registry import open_suite
from pytest_rukh._suite.gates import Rule, rule_for
from pytest_rukh._suite.load import find_suite
from pytest_rukh._suite.model_sources import named_models

SUITE = """models:
  a: {builtin: random}
  b: {path: someone/model}
evals:
  entropy:
  matches: [{a: a, b: b}]
gates:
  first_move_entropy: ">= 1"
"""


def load(tmp_path, content, *models):
    (tmp_path / "s.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_suite(tmp_path / "s.yaml", named_models(models))


@pytest.mark.slow
def test_defaults(tmp_path):
    suite = load(tmp_path, SUITE)
    assert (suite.name, suite.seed, list(suite.samplings)) == ("s", 42, ["greedy"])
    assert suite.evals.named() == ["entropy", "matches"]
    assert suite.models["b"].path == "hf://someone/model"
    assert load(tmp_path, SUITE.replace("\n", "\r\n").encode("utf-8-sig")) == suite
    with pytest.raises(InputError, match=r"s.yaml:9: not UTF-8"):
        load(tmp_path, f"{SUITE}# André".encode("latin-1"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("entropy:\n  m", "entropi:\n  m", r"s.yaml:5: evals: unknown key 'entropi'.*'entropy'"),
        ("models", "Models", r"s.yaml:1: unknown key 'Models'.*'models'"),
        ("  b: {path", "  a: {path", r"s.yaml:3: 'a' is given twice"),
        ('">= 1"', ">= 1", "quote a rule"),
        ('">= 1"', "0.99", "write it like"),
        ("someone/model", "best.pt", r"s.yaml:3: models.b.path: .*best.pt does not exist"),
        ("b: b}", "b: c}", "there is no 'c'"),
        ("b: b}", "b: b@hot}", "there is no 'hot'"),
        (
            "builtin: random",
            "builtin: random, samplings: [hot]",
            "samplings: there is no .hot",
        ),
        ("builtin: random", "builtin: random, samplings: [greedy], sampling: {}", "not both"),
        ("b: b}", "b: b, games: 3}", "multiple of 2"),
        ("entropy:\n  m", "legality:\n  m", "needs data.games"),
        ("entropy:\n  m", "elo: {ladder: clock, precision: 9}\n  m", "does not go with"),
        ("builtin: random", "builtin: random, nodes: 3", "`nodes` does not go with `builtin`"),
        ("builtin: random", "url: 'http://me:hunter2@127.0.0.1/v1', model: m", "key_env"),
        ("gates:", "kind: probe\ngates:", "no verdict"),
        ("gates:", "kind: diagnostic\ngates:", "go together"),
        ("gates:", "x: &x [*x]\ngates:", "aliases written out"),
        ("gates:", f"x: {'[' * 5000}{']' * 5000}\ngates:", "50 levels"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message) as caught:
        load(tmp_path, SUITE.replace(old, new))
    assert "hunter2" not in str(caught.value)


def test_a_model_may_keep_to_some_of_the_samplings(tmp_path):
    text = SUITE + "samplings: {greedy: {}, hot: {temperature: 1}}"
    text = text.replace("someone/model", "someone/model, samplings: [hot]")
    load(tmp_path, text.replace("path: someone/model", "builtin: random"))
    with pytest.raises(InputError, match="b has no greedy row to play a; write b@hot"):
        evaluate(tmp_path / "s.yaml")
    with pytest.raises(InputError, match="there is no 'greedy'"):
        load(tmp_path, text.replace("b: b}", "b: b@greedy}"))
    suite = load(tmp_path, text.replace("b: b}", "b: b@hot}"))
    assert [list(suite.samplings_of(model)) for model in "ab"] == [["greedy", "hot"], ["hot"]]


def test_rating_only_some_models_cannot_dodge_a_gate(tmp_path):
    text = SUITE.replace("  entropy:\n", "  entropy:\n  elo: {models: [b]}\n")
    suite = load(tmp_path, text)
    assert [strength.EVAL.applies(suite, "elo", model) for model in "ab"] == [False, True]
    assert "models" not in suite.evals.elo.model_dump()
    assert strength.EVAL.applies(load(tmp_path, text, f"mine={tmp_path}"), "elo", "mine")
    load(tmp_path, text.replace("path: someone/model", "builtin: random") + '  elo: "> 1000"')
    with pytest.raises(InputError, match="a has a gate on elo"):
        evaluate(tmp_path / "s.yaml")


def test_an_alias_bomb_is_refused(tmp_path):
    levels = [f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]" for n in range(1, 30)]
    with pytest.raises(InputError, match="aliases written out"):
        load(tmp_path, "\n".join(["l0: &l0 [x]", *levels]))


def test_models_from_the_command_line_replace_the_suites(tmp_path):
    suite = load(tmp_path, SUITE, f"mine={tmp_path}")
    assert list(suite.models) == ["mine"]
    assert suite.evals.matches == []
    with pytest.raises(InputError, match=r"best\.pt does not exist"):
        load(tmp_path, SUITE, "best.pt")


def test_published_keeps_rukhs_protocol():
    suite = open_suite(find_suite("published", [ROOT / "evals/suites"]))
    elo = suite.evals.elo
    assert (elo.ladder, elo.move_time_s, elo.games_per_rung, elo.bootstrap) == (
        "clock",
        0.1,
        20,
        500,
    )
    assert (suite.seed, suite.positions.count, suite.positions.pool) == (42, 1000, 20_000)
    assert not suite.evals.puzzles.alternative_mates
    assert suite.models["small"].path == "hf://chorcat/rukh-small"


@pytest.mark.parametrize(
    ("rule", "estimate", "holds"),
    [
        (">= 0.99", (0.99, 0.98, 1), True),
        ("≥ 99.9 %", (0.999, 0.98, 1), True),
        ("> 99%", (0.99, 0.98, 1), False),
        ("low >= 0.99", (0.995, 0.98, 1), False),
        (">= 1 and <= 2", (2.5, 2, 3), False),
        (">= 1200", (None, None, 2000), False),
        (">= 1200", (None, 1300, None), True),
        ("high < -5", (-20, -30, -6), True),
    ],
)
def test_rules(rule, estimate, holds):
    assert all(threshold.holds(*estimate) for threshold in Rule.parse(rule).thresholds) == holds


def test_a_metrics_own_rule_beats_a_pattern():
    gates = {"puzzles.2000+": "> 0", "puzzles.*": "> 0.5"}
    found = [rule_for(gates, metric) for metric in ("puzzles.2000+", "puzzles.<1000", "puzzles")]
    assert found == ["> 0", "> 0.5", None]


@given(st.text("<>=.%e-+ 019andlow"))
def test_any_rule_is_read_or_refused(text):
    try:
        rule = Rule.parse(text)
    except ValueError as error:
        assert "write it like" in str(error)  # noqa: PT017
    else:
        assert rule.thresholds


def test_a_bare_hub_id_may_name_a_pull_request():
    suite = suite_of(models={"m": {"path": "someone/model@refs/pr/1"}}, evals={})
    assert suite.models["m"].path == "hf://someone/model@refs/pr/1"
