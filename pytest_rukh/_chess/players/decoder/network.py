"""The decoder network of Rukh and of nanoGPT, as functions of a dictionary of tensors."""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F  # noqa: N812

Weights = dict[str, Tensor]
Attend = Callable[[int, Tensor, Tensor, Tensor], Tensor]
# oneDNN compiles code for each number of rows, at 1 ms and 0.6 MB each, so it is given only these.
_ROW_COUNTS = (8, 16, 24, 32, 40, 48, 64, 80, 96, 112, 128)
_USUAL_ROWS = 64
_LEAST_WIDTH = 128  # in a narrower network, a call's overhead outweighs the gain


@dataclass(frozen=True)
class Shape:
    """Rukh's configuration keys, with Rukh's defaults."""

    vocab_size: int = 2030
    n_layer: int = 12
    n_head: int = 8
    d_model: int = 512
    d_ff: int | None = None
    block: int = 200
    pos: str = "learned"
    tie_embeddings: bool = True

    def tensors(self, *, bias: bool = True) -> dict[str, tuple[int, ...]]:
        """The name and size of every tensor that this network has."""
        width, hidden = self.d_model, self.d_ff or 4 * self.d_model
        layer: dict[str, tuple[int, ...]] = {
            "ln1": (width,),
            "attn.qkv": (3 * width, width),
            "attn.proj": (width, width),
            "ln2": (width,),
            "mlp.fc": (hidden, width),
            "mlp.proj": (width, hidden),
        }
        modules = {f"blocks.{n}.{name}": layer[name] for n in range(self.n_layer) for name in layer}
        modules["ln_f"] = (width,)
        sizes = {f"{name}.weight": size for name, size in modules.items()}
        if bias:
            sizes |= {f"{name}.bias": size[:1] for name, size in modules.items()}
        sizes["tokens.weight"] = (self.vocab_size, width)
        if self.pos == "learned":
            sizes["positions.weight"] = (self.block, width)
        if not self.tie_embeddings:
            sizes["lm_head.weight"] = (self.vocab_size, width)
        return sizes


def _causal(_layer: int, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(query, key, value, is_causal=True)


class Network:
    def __init__(self, shape: Shape, weights: Weights) -> None:
        self.shape, self.weights = shape, weights
        self.device, self.dtype = weights["tokens.weight"].device, weights["tokens.weight"].dtype
        self.head_name = "tokens" if shape.tie_embeddings else "lm_head"
        self.head_width = shape.d_model // shape.n_head

    def hidden(
        self,
        tokens: Tensor,
        places: Tensor | None = None,
        attend: Attend = _causal,
        only: tuple[list[int], list[int]] | None = None,
    ) -> Tensor:
        """(batch, time) tokens to (batch, time, width) states. ``places`` default to 0, 1, ...

        With ``only``, just those rows and columns come back, and the last layer skips the rest.
        """
        batch, time = tokens.shape
        if places is None:
            places = torch.arange(time, device=self.device)[None]
        x = F.embedding(tokens, self.weights["tokens.weight"])
        turn = self._rotation(places) if self.shape.pos == "rope" else None
        if turn is None:
            x = x + F.embedding(places, self.weights["positions.weight"])
        for layer in range(self.shape.n_layer):
            name = f"blocks.{layer}"
            qkv = self._linear(self._norm(x, f"{name}.ln1"), f"{name}.attn.qkv")
            heads = qkv.view(batch, time, 3, self.shape.n_head, self.head_width)
            query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()  # (batch, head, time, h)
            if turn:
                query, key = turn(query), turn(key)
            mixed = attend(layer, query, key, value).transpose(1, 2).reshape(x.shape)
            if only and layer == self.shape.n_layer - 1:
                x, mixed = x[only], mixed[only]
            x = x + self._linear(mixed, f"{name}.attn.proj")
            wide = self._gelu_of_linear(self._norm(x, f"{name}.ln2"), f"{name}.mlp.fc")
            x = x + self._linear(wide, f"{name}.mlp.proj")
        return x

    def head(self, hidden: Tensor) -> Tensor:
        return self._linear(self._norm(hidden, "ln_f"), self.head_name)

    def pad(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """The rows as a tensor, padded on the right, where causal attention hides the padding."""
        width = max(map(len, rows))
        return torch.tensor([[*row, *[0] * (width - len(row))] for row in rows], device=self.device)

    def _linear(self, x: Tensor, name: str) -> Tensor:
        return F.linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))

    def _gelu_of_linear(self, x: Tensor, name: str) -> Tensor:
        return F.gelu(self._linear(x, name))

    def _norm(self, x: Tensor, name: str) -> Tensor:
        scale, shift = self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias")
        return F.layer_norm(x, (self.shape.d_model,), scale, shift, eps=1e-5)

    def _rotation(self, places: Tensor) -> Callable[[Tensor], Tensor]:
        half = self.head_width // 2
        speeds = 10000.0 ** (-torch.arange(half, device=self.device) / half)
        angles = places[:, None, :, None] * speeds
        cos, sin = angles.cos().to(self.dtype), angles.sin().to(self.dtype)

        def turn(x: Tensor) -> Tensor:
            a, b = x[..., :half], x[..., half:]
            return torch.cat((a * cos - b * sin, b * cos + a * sin), dim=-1)

        return turn


def can_pack(shape: Shape, device: str, dtype: torch.dtype) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    operators = "_reorder_linear_weight", "_linear_pointwise", "_is_mkldnn_bf16_supported"
    if device != "cpu" or not is_x86 or not all(hasattr(torch.ops.mkldnn, o) for o in operators):
        return False
    if shape.d_model < _LEAST_WIDTH:
        return False
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == torch.float32


def is_block_matrix(name: str, tensor: Tensor) -> bool:
    return name.startswith("blocks.") and tensor.ndim == 2


def pack(matrix: Tensor) -> Tensor:
    """A copy that only `packed_product` can multiply by. ``to_dense`` gives the matrix back.

    torch's default, MKL, lays a matrix out anew in every product, and leaves half of an AMD core's
    vector width unused. These operators are those that ``torch.compile`` emits for a frozen model.
    """
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(matrix.contiguous(), _USUAL_ROWS)
    return packed


def packed_product(x: Tensor, matrix: Tensor, bias: Tensor | None, *, gelu: bool = False) -> Tensor:
    """``F.linear`` for a packed matrix, and then ``F.gelu`` if that is asked for."""
    multiply = torch.ops.mkldnn._linear_pointwise.default
    activation, approximation = ("gelu", "none") if gelu else ("none", "")
    rows, most, parts = x.reshape(-1, x.shape[-1]), _ROW_COUNTS[-1], []
    for part in torch.split(rows, most) if rows.shape[0] > most else [rows]:
        count = part.shape[0]
        spare = _ROW_COUNTS[bisect.bisect_left(_ROW_COUNTS, count)] - count
        padded = F.pad(part, (0, 0, 0, spare)) if spare else part
        whole: Tensor = multiply(padded, matrix, bias, activation, [], approximation)
        parts.append(whole[:count] if spare else whole)
    product = torch.cat(parts) if len(parts) > 1 else parts[0]
    return product.view(*x.shape[:-1], -1)


class PackedNetwork(Network):
    """A network that is given the matrices of its blocks packed."""

    def __init__(self, shape: Shape, weights: Weights) -> None:
        super().__init__(shape, weights)
        head = f"{self.head_name}.weight"  # packed as a copy, since tokens are looked up in it
        self._matrices = weights | {head: pack(weights[head])}

    def _linear(self, x: Tensor, name: str, *, gelu: bool = False) -> Tensor:
        matrix, bias = self._matrices[f"{name}.weight"], self.weights.get(f"{name}.bias")
        return packed_product(x, matrix, bias, gelu=gelu)

    def _gelu_of_linear(self, x: Tensor, name: str) -> Tensor:
        return self._linear(x, name, gelu=True)
