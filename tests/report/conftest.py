import pytest
from support import Project


class SmallProject(Project):
    """With few positions, and no copies of the built-in tests, which every run would compile."""

    def suite(self, models, evals, **more):
        super().suite(models, evals, **{"positions": {"count": 40, "pool": 40}} | more)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "mon projet é"
    (folder / "evals/suites").mkdir(parents=True)
    return SmallProject(folder)
