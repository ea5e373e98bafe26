"""The precision of an export, and a second rounding of it that shows how much its own costs."""

import contextlib
import copy
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast, get_args

import numpy as np
from numpy.typing import NDArray

from pytest_rukh._core.errors import InputError, MeasurementError, users_code
from pytest_rukh._core.hub import local_path
from pytest_rukh._core.results.rounding import Precision
from pytest_rukh._models.context import RunContext
from pytest_rukh._models.language.servers.served_model import ServedModel
from pytest_rukh._models.loader import LoadedModel, ModelLoader
from pytest_rukh._models.torch_modes import torch_modules
from pytest_rukh._suite.model_entries import FileSpec, LiveSpec, PythonSpec, RegisteredSpec
from pytest_rukh._suite.served_spec import ServedSpec

if TYPE_CHECKING:
    import onnx

_FROM_THE_FINEST: tuple[Precision, ...] = get_args(Precision)
_STORED_AS: dict[str, Precision] = {
    **dict.fromkeys(["F32", "torch.float32"], "float32"),
    **dict.fromkeys(["F16", "torch.float16"], "float16"),
    **dict.fromkeys(["BF16", "torch.bfloat16"], "bfloat16"),
    **dict.fromkeys(["I8", "torch.int8", "torch.qint8"], "int8"),
}
_GGUF_TYPE = re.compile(r"(?:Q|FP)([1-68])(?!\d)|(?<!B)FP?(16|32)")  # as in Q4_K_M, MXFP4, F16
_LARGEST_WEIGHT = 1000  # anything larger is a mask, which must stay finite
_LEVELS_OF_A_MASK = 16  # a matrix of bytes that spans no more is a mask or a table, not weights


def precision_of(context: RunContext, export: str) -> Precision:
    """The coarser of the export's own and that in which its source computes."""
    source = context.suite.models[export].export_of
    found = [_precision(context, export)]
    if source:
        spec = context.suite.models[source]
        # However its weights are stored, we compute with them in `dtype`, and export those.
        is_run_by_us = isinstance(spec, FileSpec) and not _onnx_file(context, source)
        own = spec.precision or getattr(spec, "dtype", None) if is_run_by_us else None
        found.append(own or _precision(context, source))
    return _coarsest(found) or "float32"


def _coarsest(found: list[Precision | None]) -> Precision | None:
    return max(filter(None, found), key=_FROM_THE_FINEST.index, default=None)


def _precision(context: RunContext, name: str) -> Precision | None:
    spec = context.suite.models[name]
    if isinstance(spec, ServedSpec):
        return spec.precision or _of_a_served_model(context, name)
    return spec.precision or _coarsest([getattr(spec, "dtype", None), _of_its_file(context, name)])


def _of_a_served_model(context: RunContext, name: str) -> Precision:
    """The precision of its GGUF, or in that file's name. No server computes all in float32."""

    def kind() -> str:
        model = context.language_model(name)
        assert isinstance(model, ServedModel)
        file = Path(model.weights_file or "")
        if not (model.is_local and file.is_file()):
            return str(model.facts().get("quantization") or file.name)
        return context.from_files([file], lambda: _type_of_a_gguf(file), gguf_type=1)

    return precision_named(context.kept(kind, gguf_type_of=name, this_run_only=True))


def precision_named(gguf: str) -> Precision:
    named = _GGUF_TYPE.findall(gguf.upper())
    bits, wide = named[-1] if named else ("", "")
    if bits:
        return cast(Precision, f"int{max(int(bits), 2)}")
    return "float16" if wide else "bfloat16"


def _type_of_a_gguf(file: Path) -> str:
    import gguf

    field = gguf.GGUFReader(file).get_field("general.file_type")
    names = {one.value: one.name for one in gguf.LlamaFileType}
    return names.get(field.contents(), file.name) if field else file.name


def _of_its_file(context: RunContext, name: str) -> Precision | None:
    if not (weights := context.suite.models[name].weights):
        return None
    path = local_path(weights)
    return context.from_files([path], lambda: _shown_by(path), precision_shown=1)


def _shown_by(path: Path) -> Precision | None:
    """A file's precision. None if we cannot read it, as a user's own loader may take any."""
    file = next(iter(sorted(path.glob("*.safetensors"))), path)
    try:
        if file.suffix.lower() == ".onnx":
            return _of_a_graph(file)
        return _coarsest([_STORED_AS.get(kind) for kind in _types_of_matrices(file)])
    except Exception:  # these readers' errors share no other base
        return None


def _types_of_matrices(file: Path) -> Iterator[str]:
    import safetensors
    import torch

    if file.suffix == ".safetensors":
        with safetensors.safe_open(file, "pt") as opened:
            parts = [opened.get_slice(name) for name in opened.keys()]  # noqa: SIM118 - no dict
            yield from (part.get_dtype() for part in parts if len(part.get_shape()) > 1)
    elif file.suffix in (".pt", ".pth", ".bin", ".ckpt"):
        waiting = [torch.load(file, map_location="cpu", weights_only=True)]
        for part in waiting:
            if isinstance(part, dict | tuple):
                waiting += part.values() if isinstance(part, dict) else part
            elif isinstance(part, torch.Tensor) and part.ndim > 1:
                yield str(part.dtype)


def _of_a_graph(file: Path) -> Precision | None:
    import onnx

    graph, kinds = onnx.load(file).graph, onnx.TensorProto
    by_type: dict[int, Precision] = {kinds.FLOAT16: "float16", kinds.BFLOAT16: "bfloat16"}
    by_type |= {kinds.INT4: "int4", kinds.UINT4: "int4"}
    found: list[Precision | None] = ["float32"]
    for tensor in graph.initializer:
        found.append("int8" if _holds_int8_weights(tensor) else by_type.get(tensor.data_type))
    for node in graph.node:
        settings = {attribute.name: attribute.i for attribute in node.attribute}
        if node.op_type == "Cast":
            found.append(by_type.get(settings["to"]))
        elif node.op_type == "MatMulNBits":
            found.append(cast(Precision, f"int{settings.get('bits', 4)}"))
        elif "Quantize" in node.op_type:
            found.append("int8")
    return _coarsest(found)


def _holds_int8_weights(tensor: "onnx.TensorProto") -> bool:
    import onnx

    if tensor.data_type not in (tensor.INT8, tensor.UINT8) or len(tensor.dims) < 2:
        return False
    return len(np.unique(onnx.numpy_helper.to_array(tensor))) > _LEVELS_OF_A_MASK


def _onnx_file(context: RunContext, name: str) -> Path | None:
    weights = context.suite.models[name].weights
    return local_path(weights) if weights and weights.lower().endswith(".onnx") else None


def can_round_again(context: RunContext, export: str) -> bool:
    """Whether its own rounding, which we can do again, is all that parts it from its source."""
    precision, spec = precision_of(context, export), context.suite.models[export]
    if _onnx_file(context, export):
        return precision == _of_its_file(context, export) and precision in ("float16", "int8")
    is_the_users = isinstance(spec, PythonSpec | RegisteredSpec | LiveSpec)
    return is_the_users and precision in ("float16", "bfloat16")


@contextlib.contextmanager
def rounded_again(context: RunContext, export: str) -> Iterator[LoadedModel | None]:
    """The export as it might have been rounded, opened as the export is. None if that fails.

    One weight in twelve moves by a step, which has the variance of rounding. That also makes the
    activations round anew.
    """
    suite, file = context.suite, _onnx_file(context, export)
    spec, loader = suite.models[export], ModelLoader(suite.models, suite.device, suite.folder)
    with contextlib.ExitStack() as stack:
        try:
            if file:
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                spec = spec.model_copy(update={"path": str(_graph_rounded_again(file, folder))})
            elif isinstance(spec, LiveSpec):
                spec = spec.model_copy(update={"live": users_code(copy.deepcopy, spec.live)})
            loaded = stack.enter_context(contextlib.closing(loader.open(spec)))
        except (InputError, MeasurementError, OSError, ValueError):  # ValueError: over 2 GB
            yield None
            return
        if loaded.itself and not file:
            for network in dict.fromkeys(torch_modules(loaded.itself())):
                stack.enter_context(_network_rounded_again(network, precision_of(context, export)))
        yield loaded


def _steps(shape: Sequence[int], rng: np.random.Generator) -> NDArray[np.int16]:
    return rng.choice(np.array([-1, 0, 1], np.int16), shape, p=[1 / 24, 11 / 12, 1 / 24])


@contextlib.contextmanager
def _network_rounded_again(network: Any, precision: Precision) -> Iterator[None]:
    """Rounds a network anew and then puts it back, as a loader may give the same one each time."""
    import torch

    rng = np.random.default_rng(0)
    with contextlib.ExitStack() as undo:
        for tensor in (*network.parameters(), *network.buffers()):
            if _STORED_AS.get(str(tensor.dtype)) == precision:
                old = tensor.data
                undo.callback(setattr, tensor, "data", old)
                steps = torch.as_tensor(_steps(old.shape, rng), device=old.device)
                is_a_weight = (old != 0) & (old.abs() < _LARGEST_WEIGHT)
                tensor.data = (old.view(torch.int16) + steps * is_a_weight).view(old.dtype)
        yield


def _graph_rounded_again(file: Path, folder: Path) -> Path:
    """A copy of an ONNX file, rounded anew.

    Signed bytes become unsigned. Those do not saturate on x86, so that counts as rounding.
    """
    import onnx

    for beside in set(file.parent.iterdir()) - {file}:  # a user's loader may read them
        (folder / beside.name).symlink_to(beside)
    model, rng = onnx.load(file), np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.data_type not in (tensor.INT8, tensor.UINT8, tensor.FLOAT16):
            continue
        array = onnx.numpy_helper.to_array(tensor)
        steps = _steps(array.shape, rng)
        if tensor.data_type == tensor.FLOAT16:
            is_a_weight = (array != 0) & (np.abs(array) < _LARGEST_WEIGHT) & (array.size > 1)
            array = (array.view(np.int16) + steps * is_a_weight).astype(np.int16).view(np.float16)
        else:
            unsigned = array.astype(int) + (128 if tensor.data_type == tensor.INT8 else 0)
            array = np.clip(unsigned + steps * _holds_int8_weights(tensor), 0, 255).astype(np.uint8)
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(array), tensor.name))
    del model.graph.value_info[:]
    onnx.save(model, folder / file.name)
    return folder / file.name
