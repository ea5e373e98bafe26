"""The built-in task formats, declared as anyone else's are."""

from pytest_rukh._tasks.agent.agent_cases import AGENT_FORMAT
from pytest_rukh._tasks.code.code_task import CODE_FORMATS
from pytest_rukh._tasks.formats.case_file import TEXT_FORMATS

BUILT_IN_FORMATS = {**TEXT_FORMATS, **CODE_FORMATS, AGENT_FORMAT.name: AGENT_FORMAT}
