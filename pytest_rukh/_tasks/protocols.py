"""What a change of protocol did to a model, and what it did beyond a control model."""

import dataclasses

from pytest_rukh._core.errors import NotApplicable, NotApplicableByNature
from pytest_rukh._core.results.difference import contrast
from pytest_rukh._core.results.result import Item, Result
from pytest_rukh._core.stats.paired import Difference, paired_difference
from pytest_rukh._core.store.hashing import digest
from pytest_rukh._models.context import ModelUnderTest
from pytest_rukh._suite.sampling import Sampling
from pytest_rukh._suite.tasks import Protocol, ProtocolSide
from pytest_rukh._tasks.base import Asking, task_named
from pytest_rukh._tasks.prompts.templates import find_template
from pytest_rukh._tasks.suite_tasks import scores_of

_RECORDED = (
    "recorded generations cannot be asked again; make a model of the earlier ones, "
    "and name it as in `before: {models: {NEW: OLD}}`"
)


def _asking(model: ModelUnderTest, side: ProtocolSide, sampling: Sampling) -> Asking:
    suite = model.context.suite
    if stand_in := side.models.get(model.name):
        sampling = suite.rival_sampling(model.name, sampling, stand_in)
        model = model.other(stand_in)
    elif side.models:
        raise NotApplicableByNature("the protocol's `models` name no other side for it")
    own = asking = Asking.of(model, sampling)
    if side.template:
        asking = asking._replace(template=find_template(side.template, suite.folder))
    if side.sampling:
        given = suite.samplings[side.sampling] if isinstance(side.sampling, str) else side.sampling
        asking = asking._replace(sampling=given)
        if not asking.is_recorded and asking.spec.sampled(given).canonical() != given.canonical():
            raise NotApplicable("its `options` override the protocol's sampling")
    if asking.is_recorded and asking != own and not stand_in:
        raise NotApplicable(_RECORDED)
    return asking


def protocol_change(model: ModelUnderTest, protocol: Protocol, sampling: Sampling) -> Result:
    task = task_named(model.context, protocol.task)
    sides = protocol.before, protocol.after
    askings = [_asking(model, side, sampling) for side in sides]
    if askings[0].is_recorded and askings[0] == askings[1]:
        raise NotApplicable(_RECORDED)
    before, after = (scores_of(task, asking).result() for asking in askings)
    found = contrast(before, after)
    details = {"before": before.estimate.value, "after": after.estimate.value}
    details |= {"p": found.difference.p, "gained": len(found.rose), "lost": len(found.fell)}
    items = [
        Item(new.id, new.value - old.value, None, {"before": old.evidence, "after": new.evidence})
        for old, new in zip(before.items, after.items, strict=True)
    ]
    note = f"{len(found.rose)} cases gained, {len(found.fell)} lost, {found.difference.evidence()}"
    result = Result(found.difference.estimate, found.n, "cases", "rate", None, items, details)
    asked = [asking.template.model_dump() for asking in askings]
    asked += [
        a.sampling.model_dump() for a, side in zip(askings, sides, strict=True) if side.sampling
    ]
    method = digest(asked)[:12]
    return dataclasses.replace(result, notes=[note], method=method, version=task.version)


def protocol_net_change(model: ModelUnderTest, protocol: Protocol, sampling: Sampling) -> Result:
    """Its change less the control's, case by case: what the new protocol did for it alone."""
    if not protocol.control:
        raise NotApplicable("the protocol names no `control` model, so no conclusion is drawn")
    if protocol.control == model.name:
        raise NotApplicableByNature("this is the control model")
    controls_sampling = model.context.suite.rival_sampling(model.name, sampling, protocol.control)
    own = [item.value for item in protocol_change(model, protocol, sampling).items]
    controls_change = protocol_change(model.other(protocol.control), protocol, controls_sampling)
    control = [item.value for item in controls_change.items]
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
