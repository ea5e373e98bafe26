"""``pytest-rukh publish``: cards to their repositories, and the collection in step."""

import difflib
import functools
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from huggingface_hub import HfApi, ModelCard
from huggingface_hub.hf_api import RepoFile

from pytest_rukh._core.errors import InputError
from pytest_rukh._core.hub import hub_errors
from pytest_rukh._core.store.hashing import digest, file_sha256
from pytest_rukh._render.cards import front_matter, with_card
from pytest_rukh._render.layout import printable
from pytest_rukh._report.folder import open_report
from pytest_rukh._report.schema import Report
from pytest_rukh._report.verdict import verdict

_CARD = "README.md"


class Change(NamedTuple):
    shown: str
    make: Callable[[], object]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", help="go ahead; without it, show the diff")
    parser.add_argument("report", type=Path, metavar="REPORT")


def run(options: Namespace) -> None:
    report, _ = open_report(options.report)
    if not report.complete or report.kind != "official":
        state = f"a {report.kind} run" if report.complete else "incomplete"
        raise InputError(f"only a complete, official report is published, and this is {state}")
    if reasons := verdict(report):
        raise InputError(f"only a run that passed is published, and {printable(reasons[0].text)}")
    repos: dict[str, str] = {}
    for model, about in report.about.items():
        if not (repo := about.get("repo")):
            print(f"{printable(model)} is left out: it has no `card: {{repo: ...}}`")
        elif not about.get("export_of") and repos.setdefault(repo, model) != model:
            raise InputError(f"{repos[repo]} and {model} would share the card of {repo}")
    for model, about in report.about.items():  # an export that has a repository to itself
        if about.get("repo"):
            repos.setdefault(about["repo"], model)
    if not repos:
        raise InputError("no model of this report names a repository on the Hub")
    with hub_errors("publishing"):
        api = HfApi()
        user = api.whoami()
        owners = {user["name"], *(org["name"] for org in user.get("orgs", ()))}
        changes: list[Change] = []
        for repo, model in repos.items():
            if repo.partition("/")[0] in owners:
                changes += _card_change(api, report, model, repo)
            else:
                print(f"{repo} is someone else's, so its card is left alone")
        changes += _collection_changes(api, report.collection, list(repos))
        print("\n".join(change.shown for change in changes) or "The Hub is up to date.")
        if changes and not options.yes:
            print("Nothing was changed. Add --yes to go ahead.")
        elif changes:
            for change in changes:
                change.make()
            print(f"Made {len(changes)} changes.")


def _card_change(api: HfApi, report: Report, model: str, repo: str) -> Iterator[Change]:
    commit = api.model_info(repo).sha
    tree = api.list_repo_tree(repo, revision=commit, recursive=True)
    files = {file.path: file for file in tree if isinstance(file, RepoFile)}

    def fetch(name: str) -> Path:
        return Path(api.hf_hub_download(repo, name, revision=commit))

    if not _holds_the_weights(files, fetch, report.models[model]):
        raise InputError(f"{repo} does not hold the weights that were measured as {model}")
    before = fetch(_CARD).read_bytes().decode() if _CARD in files else ""
    if (after := with_card(before, report, model)) != before:
        name = f"{repo}/{_CARD}"
        _check_licence(after, name)
        diff = difflib.unified_diff(
            before.splitlines(), after.splitlines(), name, name, lineterm=""
        )
        upload = functools.partial(
            api.upload_file,
            path_or_fileobj=after.encode(),
            path_in_repo=_CARD,
            repo_id=repo,
            commit_message=f"Results of the {report.suite} suite, edition {report.edition}",
            parent_commit=commit,  # refused if anything changed since it was checked
        )
        yield Change("\n".join(map(printable, diff)), upload)


def _check_licence(card: str, name: str) -> None:
    """Asks the Hub, which alone knows its licences, before any card is changed."""
    given = front_matter(card)
    licence = {key: value for key, value in given.items() if str(key).startswith("license")}
    if not licence:
        return
    try:
        ModelCard(f"---\n{yaml.safe_dump(licence)}---\n").validate()
    except ValueError as error:
        said = " ".join(str(error).split())[:300]
        raise InputError(
            f"{name}: the Hub refuses the licence {given.get('license')!r}: {said}"
        ) from None


def _holds_the_weights(
    files: dict[str, RepoFile], fetch: Callable[[str], Path], facts: dict[str, Any]
) -> bool:
    def sha256(name: str) -> str:
        lfs = files[name].lfs
        return lfs.sha256 if lfs else file_sha256(fetch(name))

    if facts.get("family") == "rukh" and "model.safetensors" in files:
        from pytest_rukh._chess.players.decoder import tensors

        if sha256("model.safetensors") == facts["file_sha256"]:
            return True
        # A training checkpoint is another file with the same weights.
        weights = tensors.without_tied_head(tensors.read_checkpoint(fetch("model.safetensors")))
        return bool(tensors.weights_sha256(weights) == facts["weights_sha256"])
    by_name = {Path(name).name: name for name in sorted(files, key=len, reverse=True)}
    names = [by_name.get(name, "") for name in str(facts.get("file")).split(", ")]
    if not all(names):
        return False
    hashes = [*map(sha256, names)]
    return bool(facts["file_sha256"] == (hashes[0] if len(hashes) == 1 else digest(hashes)))


def _collection_changes(api: HfApi, named: str | None, repos: list[str]) -> Iterator[Change]:
    if not named:
        return
    owner, _, title = named.partition("/")
    slugs = [one.slug for one in api.list_collections(owner=owner) if one.title == title]
    # A listing holds only the first items of each collection.
    items = api.get_collection(slugs[0]).items if slugs else []
    listed = {item.item_id: item.item_object_id for item in items if item.item_type == "model"}

    def create() -> None:
        slugs.append(api.create_collection(title, namespace=owner, exists_ok=True).slug)

    def add(repo: str) -> None:
        api.add_collection_item(slugs[0], repo, "model", exists_ok=True)

    if not slugs:
        yield Change(f"create the collection {printable(named)}", create)
    for repo in (repo for repo in repos if repo not in listed):
        yield Change(f"add {repo} to the collection", functools.partial(add, repo))
    for repo in (repo for repo in listed if repo not in repos):
        remove = functools.partial(api.delete_collection_item, slugs[0], listed[repo])
        yield Change(f"remove {printable(repo)} from the collection", remove)
