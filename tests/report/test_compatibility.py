"""What users stored with a released version still opens, and what they wrote still runs."""

import contextlib
import inspect
import json
import shutil

import pytest
from suite_keys import EVAL_SETTINGS, SUITE_KEYS
from support import ROOT, command

import pytest_rukh
from pytest_rukh import plugin
from pytest_rukh._chess.elo.joint_calibration import Calibration
from pytest_rukh._cli.main import _parser
from pytest_rukh._core.errors import InputError
from pytest_rukh._core.store.disk import Store
from pytest_rukh._core.store.jobs import Job
from pytest_rukh._core.store.replies import ReplyLog
from pytest_rukh._plugin.fixtures import Fixtures
from pytest_rukh._report import locks
from pytest_rukh._report.schema import read_report
from pytest_rukh._run.registry import open_suite

STORED, SECOND, THIRD = (ROOT / "tests/stored" / number for number in "123")
each_release = pytest.mark.parametrize("folder", [STORED, SECOND], ids=["0.1", "0.2"])


def surface():
    for name in pytest_rukh.__all__:
        yield name
        if not inspect.isclass(kind := getattr(pytest_rukh, name)):
            continue
        members = {}
        for base in reversed(kind.__mro__[:-1]):
            members |= dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base))
        for member, value in members.items():
            if member == "__call__" or not member.startswith(("_", "model_")):
                yield f"{name}.{member}"
                if inspect.isfunction(value):
                    arguments = list(inspect.signature(value).parameters)[1:]
                    yield f"{name}.{member}({', '.join(arguments)})"
    yield from (f"fixture {name}" for name in vars(Fixtures) if name.startswith("rukh_"))
    plugin.pytest_addoption(options := pytest.Parser(_ispytest=True))
    yield from (f"pytest {option.names()[0]}" for option in options.getgroup("rukh").options)
    for name, parser in _parser()._actions[-1].choices.items():
        for action in parser._actions[1:]:
            yield f"pytest-rukh {name} {[*action.option_strings, action.dest][0]}"
    for place, keys in (SUITE_KEYS | EVAL_SETTINGS).items():
        yield from (f"suite key {key} ({place})" for key in sorted(keys))


@pytest.mark.parametrize("folder", [STORED, SECOND, THIRD], ids=["0.1", "0.2", "0.3"])
def test_the_public_surface_only_grows(folder):
    now = [*surface(), "Eval.wiring", "Metric.place", "Result.corrections"]  # never in the manual
    for promised in (folder / "surface.txt").read_text().splitlines():
        longer = promised.removesuffix(")") + ", "  # arguments may be added at the end
        assert any(line == promised or line.startswith(longer) for line in now), promised


def test_a_suite_with_every_key_loads_at_its_recorded_revisions():
    suite = open_suite(STORED / "every-key.yaml")
    assert suite.models["base"].path == "hf://me/base@" + "1" * 40


def is_kept_in(written, again):
    """A later release may add fields, at any depth."""
    if isinstance(written, dict):
        return all(key in again and is_kept_in(one, again[key]) for key, one in written.items())
    if isinstance(written, list):
        return len(written) == len(again) and all(map(is_kept_in, written, again))
    return written == again


@each_release
def test_a_report_opens_whole(folder):
    written = json.loads((folder / "report/report.json").read_text())
    for task in written["instrument"].get("tasks", {}).values():  # these now have named keys
        del task["judge"], task["asked"]
    assert is_kept_in(written, json.loads(read_report(folder / "report")[0].as_json()))


def test_a_report_with_a_series_passes_and_an_agent_can_be_used(tmp_path, capsys):
    folder = SECOND / "report"
    report = pytest_rukh.load_report(folder)
    assert report.get("task.sums.all", "served").value == 0.5
    assert report.get("log_loss", "run-2").value == pytest.approx(0.8867, abs=1e-4)
    assert "milk" in command(capsys, "show", folder, "--metric=task.notes", "--row=served")[1]
    assert command(capsys, "card", folder, "--out", tmp_path)[0] == 0


def test_the_first_report_can_be_used(tmp_path, capsys):
    report, folder = read_report(STORED / "report")
    assert len(report.find("top1", "a", "greedy").result(folder).items) == 4
    for words in ("card", folder, "--out", tmp_path), ("compare", folder, "--rows", "a", "b"):
        assert command(capsys, *words)[0] == 0
    assert "A sample." in (tmp_path / "index.html").read_text()


@each_release
def test_a_lock_still_binds(folder):
    suite, lock = open_suite(folder / "suite.yaml"), folder / "suite.lock.json"
    instrument = read_report(STORED / "report")[0].instrument
    assert locks.check_lock(lock, suite, instrument)
    with pytest.raises(InputError, match=r"gates\.top1"):
        locks.check_lock(lock, suite.model_copy(update={"gates": {}}), instrument)


def test_a_calibration_gives_the_same_ratings():
    calibration = Calibration.model_validate_json((STORED / "calibration.json").read_bytes())
    assert [calibration.rating(name) for name in ("random", "d1", "n3500")] == [-730, 1632, 2598]


def test_a_store_gives_back_what_it_holds(tmp_path):
    with contextlib.closing(Store(shutil.copytree(STORED / "store", tmp_path / "s"), "r")) as store:
        assert store.get(Job({"sample": 1}, lambda: "computed again")) == {"kept": [1, 0.5, None]}


def test_a_store_gives_back_a_reply(tmp_path):
    [kept] = (SECOND / "store").glob("v1/replies/*/*")
    with contextlib.closing(Store(shutil.copytree(SECOND / "store", tmp_path / "s"), "r")) as store:
        reply = ReplyLog(store, "served").find(kept.name, "lasting")
    assert (reply["completion"]["text"], reply["completion"]["usage"]) == ("4", [10, 3, None])


def test_a_report_with_a_recipe_fields_and_followups_opens_whole():
    written = json.loads((THIRD / "report/report.json").read_text())
    assert is_kept_in(written, json.loads(read_report(THIRD / "report")[0].as_json()))
    report = pytest_rukh.load_report(THIRD / "report")
    assert report.get("task.bills.field.total", "app").value == 0.5


def test_a_0_3_project_keeps_its_lock_its_baseline_and_its_replies(tmp_path):
    folder = shutil.copytree(THIRD, tmp_path / "3")
    pytest_rukh.evaluate(folder / "project/s.yaml", baseline=folder / "report").save(tmp_path / "r")
    report, _ = read_report(tmp_path / "r")
    assert report.locked and report.comparisons and not report.problems
    [kept] = folder.glob("store/v1/replies/*/*")
    with contextlib.closing(Store(folder / "store", "r")) as store:
        reply = ReplyLog(store, "app-1").find(kept.name, "lasting")
    assert reply["completion"]["text"] in ('{"total": "12,50"}', "Ann owes 31.")
