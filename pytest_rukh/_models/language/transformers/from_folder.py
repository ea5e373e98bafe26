"""Loading a ``transformers`` model from its folder, without running any code of its own."""

import contextlib
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from pytest_rukh._core.errors import InputError, first_line, import_extra

_SAMPLE = " It's 12345,\n\n1. e4  2.5 x=[0]\n\n  ÉTÉ camelCase 你好"
_PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")


class Loaded(NamedTuple):
    model: Any
    tokenizer: Any  # or a vision model's processor
    notes: list[str]
    was_untied: bool


@contextlib.contextmanager
def quietly() -> Iterator[Any]:
    """Gives the library, without its warnings for as long as this lasts."""
    transformers = import_extra("transformers", "transformers")
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        logging.set_verbosity(verbosity)


@contextlib.contextmanager
def _without_progress_bars(logging: Any) -> Iterator[None]:
    were_shown = logging.is_progress_bar_enabled()
    if were_shown:
        logging.disable_progress_bar()
    try:
        yield
    finally:
        if were_shown:
            logging.enable_progress_bar()


def load(folder: Path, adapter: Path | None, dtype: str, device: str) -> Loaded:
    home = adapter if adapter and (adapter / "tokenizer_config.json").exists() else folder
    with quietly() as transformers, _without_progress_bars(transformers.logging):
        try:
            config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(home, trust_remote_code=False)
            _restore_splits(tokenizer, home)
            processor, notes = _processor(transformers, folder, config)
            model, loading = _model_class(transformers, config, processor).from_pretrained(
                folder,
                dtype=getattr(torch, dtype),
                trust_remote_code=False,
                output_loading_info=True,
            )
        except Exception as error:  # transformers passes on the errors of many libraries
            cause = first_line(error)
            raise InputError(f"{folder}: transformers cannot load it: {cause}") from None
        if missing := sorted(loading["missing_keys"]):  # it would fill them with random numbers
            raise InputError(f"{folder}: tensor {missing[0]} is missing")
        if not tokenizer("a move")["input_ids"] and not tokenizer("1. e4 e2e4")["input_ids"]:
            raise InputError(f"{folder}: has no tokenizer files")
        model, was_untied = _merged(model, adapter) if adapter else (model, False)
    if processor and home != folder:
        processor.tokenizer = tokenizer
    elif processor:
        _restore_splits(processor.tokenizer, folder)
    return Loaded(model.to(device).eval(), processor or tokenizer, notes, was_untied)


def _restore_splits(tokenizer: Any, folder: Path) -> None:
    """transformers 5 builds the pre-tokenizer from the tokenizer's class, and not from its file.

    SmolLM2 then loses its rule for digits, and is given tokens that it was not trained on.
    Only byte-level ones are put back: the others also differ in parts that make up for it.
    """
    file, loaded = folder / "tokenizer.json", getattr(tokenizer, "backend_tokenizer", None)
    if loaded is None or not file.exists() or "ByteLevel" not in str(loaded.decoder):
        return
    saved = type(loaded).from_file(str(file))
    if "ByteLevel" not in str(saved.decoder) or not (saved.pre_tokenizer and loaded.pre_tokenizer):
        return
    theirs, ours = (one.pre_tokenizer.pre_tokenize_str(_SAMPLE) for one in (saved, loaded))
    if theirs == ours:
        return
    loaded.pre_tokenizer = saved.pre_tokenizer


def _reads_images(transformers: Any, config: Any) -> bool:
    known = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    return known and not config.is_encoder_decoder


def _processor(transformers: Any, folder: Path, config: Any) -> tuple[Any, list[str]]:
    """A vision model whose processor lacks a library can still be asked about text."""
    has_files = any((folder / name).exists() for name in _PROCESSOR_FILES)
    if not has_files or not _reads_images(transformers, config):
        return None, []
    try:
        return transformers.AutoProcessor.from_pretrained(folder, trust_remote_code=False), []
    except (ImportError, OSError, ValueError) as error:
        cause = first_line(error).replace(str(folder), folder.name).partition(". ")[0]
        return None, [f"It is shown no images, because its processor does not load: {cause}."]


def _model_class(transformers: Any, config: Any, processor: Any) -> Any:
    has_text_class = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if _reads_images(transformers, config) and (processor or not has_text_class):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def _merged(model: Any, adapter: Path) -> tuple[Any, bool]:
    """Also whether a matrix had to be untied."""
    peft = import_extra("peft", "transformers")
    try:
        known = _grow_embeddings(model, peft.load_peft_weights(str(adapter), "cpu"))
        with warnings.catch_warnings(action="ignore"):
            # PEFT only warns when an adapter's tensors fit nothing, and leaves the base as it is.
            warnings.filterwarnings("error", message=".*missing adapter keys")
            adapted = peft.PeftModel.from_pretrained(model, str(adapter))
            was_untied = _untie(adapted)
            merged = adapted.merge_and_unload()
    except Exception as error:
        raise InputError(f"{adapter}: does not fit its base: {first_line(error)[:200]}") from None
    for layer in merged.get_input_embeddings(), merged.get_output_embeddings():
        if layer.weight[known:].isnan().any():
            advice = "save it with `save_embedding_layers=True`"
            raise InputError(f"{adapter}: has no embeddings for the tokens that it adds; {advice}")
    return merged, was_untied


def _grow_embeddings(model: Any, saved: Mapping[str, torch.Tensor]) -> int:
    """To the adapter's size, and gives the size before. New rows are NaN until it fills them."""
    layers = model.get_input_embeddings(), model.get_output_embeddings()
    names = [name.rpartition(".")[2] for name, layer in model.named_modules() if layer in layers]
    whole = re.compile(rf"\.({'|'.join(names)})(\.token_adapter)?(\.base_layer)?\.weight$")
    known: int = len(layers[0].weight)
    size = max((len(t) for name, t in saved.items() if whole.search(name)), default=known)
    if size != known:
        model.resize_token_embeddings(size, mean_resizing=False)
        for layer in model.get_input_embeddings(), model.get_output_embeddings():
            layer.weight.data[known:] = torch.nan
    return known


def _untie(adapted: Any) -> bool:
    """Merging into a matrix that the embeddings share with the head would change both."""
    uses = Counter(id(weight) for _, weight in adapted.named_parameters(remove_duplicate=False))
    layers = [one.base_layer for one in adapted.modules() if hasattr(one, "base_layer")]
    tied = [layer for layer in layers if uses[id(getattr(layer, "weight", None))] > 1]
    for layer in tied:
        layer.weight = torch.nn.Parameter(layer.weight.detach().clone())
    return bool(tied)
