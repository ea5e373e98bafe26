"""What a change of protocol did to a model, and what it did beyond a control model."""

import dataclasses

from pytest_rukh._core.errors import NotApplicable, NotApplicableByNature
from pytest_rukh._core.results.difference import contrast
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.stats.paired import Difference, paired_difference
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Protocol
from pytest_rukh._tasks.base import Asking, task_named
from pytest_rukh._tasks.prompts.templates import find_template
from pytest_rukh._tasks.suite_tasks import scores_of


def protocol_change(model: ModelUnderTest, protocol: Protocol, sampling: Sampling) -> Result:
    task, own = task_named(model.context, protocol.task), Asking.of(model, sampling)
    if own.is_recorded:
        raise NotApplicable("recorded generations cannot be asked again with another template")
    folder = model.context.suite.folder
    first = find_template(protocol.before, folder)
    second = find_template(protocol.after, folder) if protocol.after else own.template
    before, after = (scores_of(task, own._replace(template=t)).result() for t in (first, second))
    found = contrast(before, after)
    details = {"before": before.estimate.value, "after": after.estimate.value}
    details |= {"p": found.difference.p, "gained": len(found.rose), "lost": len(found.fell)}
    items = [
        Item(new.id, new.value - old.value, None, {"before": old.evidence, "after": new.evidence})
        for old, new in zip(before.items, after.items, strict=True)
    ]
    note = f"{len(found.rose)} cases gained, {len(found.fell)} lost, {found.difference.evidence()}"
    result = Result(found.difference.estimate, found.n, "cases", "rate", None, items, details)
    method = digest([first.model_dump(), second.model_dump()])[:12]
    return dataclasses.replace(result, notes=[note], method=method, version=task.version)


def protocol_net_change(model: ModelUnderTest, protocol: Protocol, sampling: Sampling) -> Result:
    """Its change less the control's, case by case: what the new protocol did for it alone."""
    if not protocol.control:
        raise NotApplicable("the protocol names no `control` model, so no conclusion is drawn")
    if protocol.control == model.name:
        raise NotApplicableByNature("this is the control model")
    control, own = (
        [item.value for item in protocol_change(one, protocol, sampling).items]
        for one in (model.other(protocol.control), model)
    )
    net = paired_difference(control, own, range(len(own)))
    verdict = _net_in_words(net, sum(own), sum(control))
    details = {"control": protocol.control, "p": net.p, "test": net.method}
    note = f"{model.name} {verdict} the control, {protocol.control} ({net.evidence()})"
    result = Result(net.estimate, len(own), "cases", "rate", None, details=details, notes=[note])
    return dataclasses.replace(result, version=task_named(model.context, protocol.task).version)


def _net_in_words(net: Difference, own_change: float, controls_change: float) -> str:
    if not net.is_real():
        return "is not distinguishable from"
    if own_change > controls_change:
        return "gains more than" if own_change > 0 else "loses less than"
    return "loses more than" if own_change < 0 else "gains less than"
