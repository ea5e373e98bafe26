"""The manual's examples, run as they are written, and its links."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, command

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "fixtures/README.md",
]
_, *SECTIONS = (ROOT / "docs/examples.md").read_text().split("\n## ")
EXAMPLES = dict(section.split("\n", 1) for section in SECTIONS)
PRINTS = {
    "Gate a pull request": r"top1 +not distinguishable",
    "Gate a pull request that changes a prompt": r"(?s)task.sums +REGRESSION.*may not merge",
    "Learn whether int8 costs strength": r"(?s)int8 +mine .*int8 .* rounding",
    "Compare two recipes for a paper": r"You may claim: On log_loss .* over 3 seeds",
    "Add my own metric": r"same_piece \(n=1000",
    "Bench two local models on my own tool-calling cases": r"task.tools +\| not distinguishable",
}


EXTENDING = (ROOT / "docs/extending.md").read_text().split("\n## ")
EXAMPLES |= {"An eval": EXTENDING[2], "A probe": EXTENDING[3]}
PRINTS["An eval"] = r"(?s)\d of 5 controls.*opening\s+\(n=\d+"
PRINTS["A probe"] = r"(?s)1 of 1 controls.*board_probe.*untrained"
WRITES = {"Compare two recipes for a paper": {"table.tex": rb"\\textbf", "log-loss.pdf": b"^%PDF"}}


def follow(project, text):
    """Runs its commands, writes the files that it shows, and gives what was printed."""
    path, printed = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]), ""
    for language, block in re.findall(r"(?s)```(\w+)\n(.*?)```", text):
        if language == "sh":
            printed += project.call(["sh", "-ec", block], env={"PATH": path}).stdout
        elif language != "text":
            first_line, _, content = block.partition("\n")
            project.write(first_line.split()[1], content)
    return printed


@pytest.mark.slow
@pytest.mark.parametrize("title", EXAMPLES)
def test_a_worked_example(project, capsys, title):
    assert command(capsys, "init", project.folder)[0] == 0
    printed = follow(project, EXAMPLES[title])
    assert re.search(PRINTS[title], printed), printed
    for file, pattern in WRITES.get(title, {}).items():
        assert re.search(pattern, (project.folder / file).read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("page", "prints"),
    [
        ("start-chess.md", r"(?s)top1.*Passed.*1 \{'net/greedy/legality': 0\."),
        ("start-text.md", r"(?s)What is 10 - 3.*Leads.*gpt2"),
    ],
)
def test_getting_started_in_an_empty_folder(project, page, prints):
    shutil.rmtree(project.folder / "evals")
    printed = follow(project, (ROOT / "docs" / page).read_text())
    assert re.search(prints, printed), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text())
    for file, anchor in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
