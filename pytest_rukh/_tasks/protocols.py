"""What a change of protocol did to a model, and what it did beyond a control model."""

from pytest_rukh._core.errors import NotApplicable, NotApplicableByNature
from pytest_rukh._core.results.difference import contrast
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.stats.paired import Difference, paired_difference
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._suite.model_entries import RecordedSpec
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Protocol
from pytest_rukh._tasks.prompts.templates import find_template
from pytest_rukh._tasks.suite_tasks import own_template, task_named


def _under_both(
    model: ModelUnderTest, protocol: Protocol, sampling: Sampling
) -> tuple[Result, Result, str]:
    suite = model.context.suite
    if isinstance(suite.models[model.name], RecordedSpec):
        raise NotApplicable("recorded generations cannot be asked again with another template")
    before = find_template(protocol.before, suite.folder)
    after = find_template(protocol.after, suite.folder) if protocol.after else own_template(model)
    task = task_named(model.context, protocol.task)
    old, new = (task.score(model, "", sampling, template) for template in (before, after))
    return old, new, digest([before.model_dump(), after.model_dump()])[:12]


def protocol_change(model: ModelUnderTest, protocol: Protocol, sampling: Sampling) -> Result:
    before, after, method = _under_both(model, protocol, sampling)
    found = contrast(before, after)
    details = {"before": before.estimate.value, "after": after.estimate.value}
    details |= {"p": found.difference.p, "gained": len(found.rose), "lost": len(found.fell)}
    items = [
        Item(new.id, new.value - old.value, None, {"before": old.evidence, "after": new.evidence})
        for old, new in zip(before.items, after.items, strict=True)
    ]
    note = f"{len(found.rose)} cases gained, {len(found.fell)} lost, {found.difference.evidence()}"
    estimate = found.difference.estimate
    return Result(
        estimate, found.n, "cases", "rate", None, items, details, notes=[note], method=method
    )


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
    return Result(net.estimate, len(own), "cases", "rate", None, details=details, notes=[note])


def _net_in_words(net: Difference, own_change: float, controls_change: float) -> str:
    if not net.is_real():
        return "is not distinguishable from"
    if own_change > controls_change:
        return "gains more than" if own_change > 0 else "loses less than"
    return "loses more than" if own_change < 0 else "gains less than"
