"""Which of the files on a command line are the checkpoints of one run."""

import pytest

from pytest_rukh._suite.model_sources import named_models


@pytest.mark.parametrize(
    ("files", "series"),
    [
        (
            "lr1e-4-step-20 lr3e-4-step-4 lr1e-4-step-4 lr3e-4-step-30",
            {
                "lr1e-4-step": {"lr1e-4-step-4": 4, "lr1e-4-step-20": 20},
                "lr3e-4-step": {"lr3e-4-step-4": 4, "lr3e-4-step-30": 30},
            },
        ),
        *(
            (
                " ".join(map(layout.format, "1122", (5, 10, 5, 20))),
                {
                    "run1-step": {"run1-step-5": 5, "run1-step-10": 10},
                    "run2-step": {"run2-step-5": 5, "run2-step-20": 20},
                },
            )
            for layout in ("run{}/step-{}.pt", "x/run{}/saved/step-{}", "run{}/step-{}/model.pt")
        ),
        ("a/step-1 b/step-2", {None: {"a-step-1": None, "b-step-2": None}}),
        (
            "epoch=0-step=8-val_loss=2.5.ckpt epoch=1-step=1k-val_loss=0.31.ckpt",
            {
                "epoch-step-val_loss": {
                    "epoch=0-step=8-val_loss=2.5": 8,
                    "epoch=1-step=1k-val_loss=0.31": 1000,
                }
            },
        ),
        ("net_900.pt net_2k.pt", {"net": {"net_900": 900, "net_2k": 2000}}),
        ("m-7B m-14B m-q4 m-q8", {None: dict.fromkeys(["m-7B", "m-14B", "m-q4", "m-q8"])}),
        ("seed1/best.pt seed2/best.pt", {None: {"seed1": None, "seed2": None}}),
        ("a/out/best.pt b/out/best.pt", {None: {"a-best": None, "b-best": None}}),
    ],
)
def test_each_run_is_a_series_of_its_own(tmp_path, monkeypatch, files, series):
    monkeypatch.chdir(tmp_path)
    for name in files.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    found = {}
    for name, entry in named_models(files.split()).items():
        found.setdefault(entry.get("series"), {})[name] = entry.get("step")
    assert found == series
