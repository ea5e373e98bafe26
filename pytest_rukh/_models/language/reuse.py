"""What a run did with the replies that earlier runs had kept."""

from typing import NamedTuple

from pytest_rukh._models.bench import RunContext
from pytest_rukh._models.language.cached import log_of, model_in


class Reuse(NamedTuple):
    """Of one model. ``stale`` says why none of its rows may stand."""

    notices: list[str]
    stale: str | None
    finished: set[str]  # the replies that no later run may resume from


def account_for(context: RunContext, model: str, *, failed: bool, partial: bool) -> Reuse:
    """At the end of a run. What nothing vouches for is kept only for work that is unfinished."""
    log, notices, stale = log_of(context, model), [], None
    uses = log.uses()
    reused = {use.name: use for use in uses if use.event == "reused"}
    if reused:
        since = min(use.date for use in reused.values())
        asked = sum(use.event == "asked" for use in uses)
        notices.append(
            f"{model}: {len(reused):,} replies were reused from earlier runs, the oldest from "
            f"{since}, and {asked:,} are new. --rukh-fresh, or --fresh, asks for all of them again."
        )
    events = [use.event for use in uses]
    if "dropped" in events:
        now = uses[events.index("dropped")].served_as
        changed = f"its server now answers as {now}"
        notices.append(f"{model}: {changed}, so its kept replies were dropped.")
        if "reused" in events[: events.index("dropped")]:
            stale = f"{changed}, after earlier replies had been scored; run it again"
    models = {model_in(use.served_as) for use in uses if use.event == "asked"} - {""}
    if len(models) > 1:
        notices.append(
            f"{model}: its server answered as several models: {', '.join(sorted(models))}."
        )
    used = {use.name for use in uses if use.name and (use.event == "asked" or not partial)}
    return Reuse(notices, stale, set() if failed or stale else used)
