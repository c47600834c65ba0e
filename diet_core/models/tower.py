"""One transformer for every model family, over weights borrowed from its library.

With q, k and v as plain Linear layers everywhere, PEFT adapts all families alike, and the
tower can be split at any block so that the part below is computed once.

Shapes: B images, T tokens, W width, H heads, E = W / H, D embedding dimensions.
"""

import copy
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from diet_core.utils.concurrency import give_way

ModuleT = TypeVar("ModuleT", bound=nn.Module)


class Attention(nn.Module):
    """The four projections of an attention layer. Block and Readout use them differently."""

    def __init__(
        self, heads: int, q: nn.Linear, k: nn.Linear, v: nn.Linear, out: nn.Linear
    ) -> None:
        super().__init__()
        self.heads = heads
        self.q = q
        self.k = k
        self.v = v
        self.out = out


class Prefixes(NamedTuple):
    """The U distinct beginnings of a batch's texts, such as “a”, “a photo” and “a photo of”.

    In a causal tower a token's state depends only on its prefix, so each is computed once.
    """

    at: Tensor  # [B, T], the prefix that ends at each position
    first_place: Tensor  # [U], where each occurs among the B × T positions

    @classmethod
    def of(cls, token_ids: Tensor, ends: Tensor) -> "Prefixes":
        """Nothing reads the padding after a text's end [B], so its first token stands in there."""
        places: dict[tuple[int, ...], int] = {}
        prefixes = (
            tuple(row[: position + 1 if position <= end else 1])
            for row, end in zip(token_ids.tolist(), ends.tolist(), strict=True)
            for position in range(len(row))
        )
        first = [places.setdefault(prefix, place) for place, prefix in enumerate(prefixes)]
        first_place, at = torch.tensor(first).view(token_ids.shape).unique(return_inverse=True)
        return cls(at.to(token_ids.device), first_place.to(token_ids.device))

    def pack(self, tokens: Tensor) -> Tensor:  # [B, T, W] -> [1, U, W]
        return F.embedding(self.first_place[None], tokens.flatten(0, 1))

    def unpack(self, tokens: Tensor) -> Tensor:
        return F.embedding(self.at, tokens[0])


class Block(nn.Module):
    """A pre-norm transformer block."""

    def __init__(
        self, norm: nn.Module, attention: Attention, mlp_norm: nn.Module, mlp: nn.Module
    ) -> None:
        super().__init__()
        self.norm = norm
        self.attention = attention
        self.mlp_norm = mlp_norm
        self.mlp = mlp

    def forward(
        self, tokens: Tensor, is_causal: bool = False, prefixes: Prefixes | None = None
    ) -> Tensor:
        """Take and return tokens [B, T, W], or else those that `prefixes` has packed."""
        give_way()
        if tokens.requires_grad:
            tokens.register_hook(give_way)  # in the backward pass too
        attention = self.attention
        normed = self.norm(tokens)
        projected = [project(normed) for project in (attention.q, attention.k, attention.v)]
        q, k, v = (
            part.unflatten(-1, (attention.heads, -1)).transpose(1, 2)  # [B, H, T, E]
            for part in (map(prefixes.unpack, projected) if prefixes else projected)
        )
        attended = _attend(q, k, v, is_causal).transpose(1, 2).flatten(2)
        tokens = attention.out(prefixes.pack(attended) if prefixes else attended).add_(tokens)
        return self.mlp(self.mlp_norm(tokens)).add_(tokens)


class Readout(nn.Module):
    """The end of a vision tower: one attention step that pools the tokens, an MLP, a projection.

    In SigLIP it is the pooling head, whose query is a learnt `probe`. In CLIP it is the last block,
    computed for the class token only (`probe` is None). With a single query, the tokens x_t need
    not be projected to keys and values, which makes the readout cheap to train. For each head:

        a = softmax_t(x_t · W_kᵀ q / √E),    output = W_v (Σ_t a_t x_t) + b_v

    The key's bias shifts all scores alike, so the softmax ignores it.
    """

    def __init__(self, block: Block, probe: Tensor | None, projection: nn.Module) -> None:
        super().__init__()
        self.norm = block.norm
        self.attention = block.attention
        self.mlp_norm = block.mlp_norm
        self.mlp = block.mlp
        self.probe = None if probe is None else frozen(probe.reshape(1, -1))
        self.projection = projection

    def prepare(self, tokens: Tensor) -> Tensor:
        """Apply the first norm, which is never trained. For CLIP, prepend the raw class token."""
        normed = self.norm(tokens.float())
        return normed if self.probe is not None else torch.cat([tokens[:, :1].float(), normed], 1)

    def forward(self, prepared: Tensor) -> Tensor:  # [B, T, W] -> [B, D]
        return self.finish(self.pool(prepared))

    def finish(self, pooled: Tensor) -> Tensor:  # [B, W] -> [B, D]
        return self.projection(pooled + self.mlp(self.mlp_norm(pooled)))

    def pool(self, prepared: Tensor) -> Tensor:  # [B, T, W] -> [B, W]
        prepared = prepared.float()
        if self.probe is None:
            residual = prepared[:, 0]
            tokens = prepared[:, 1:]
            query_token = prepared[:, 1]
        else:
            residual = prepared.new_zeros(())
            tokens = prepared
            query_token = self.probe
        attention = self.attention
        by_head = (attention.heads, -1)
        key_weight = _adapted_weight(attention.k).unflatten(0, by_head)  # [H, E, W]
        value_weight = _adapted_weight(attention.v).unflatten(0, by_head)

        query = attention.q(query_token).unflatten(-1, by_head)  # [B or 1, H, E]
        folded = _per_head(query * query.shape[-1] ** -0.5, key_weight)
        weights = (folded.expand(tokens.shape[0], -1, -1) @ tokens.mT).softmax(-1)  # [B, H, T]
        values = _per_head(weights @ tokens, value_weight.mT).flatten(1)
        return residual + attention.out(values + attention.v.bias)


class Tower(nn.Module):
    """A vision transformer: pixels -> stem -> blocks -> readout -> embedding.

    A *layer* is a place to split it: layer i is the input of block i, and the last layer,
    `len(blocks)`, is the readout's prepared tokens.
    """

    # How many tokens a CPU takes through the blocks at a time. This keeps activations under 32 MB.
    # A larger allocation gets fresh memory every time, and its page faults cost a fifth of a step.
    cpu_tokens = 1600

    def __init__(self, stem: nn.Module, blocks: Iterable[nn.Module], readout: Readout) -> None:
        super().__init__()
        self.stem = stem
        self.blocks = nn.ModuleList(blocks)
        self.readout = readout

    @property
    def readout_layer(self) -> int:
        return len(self.blocks)

    def forward_blocks(self, tokens: Tensor, start: int, stop: int) -> Tensor:
        """Run the blocks from layer `start` up to layer `stop`."""
        blocks = nn.Sequential(*self.blocks[start:stop])
        groups = math.ceil(tokens.shape[:2].numel() / self.cpu_tokens)
        if tokens.is_cpu and groups > 1:
            tokens = torch.cat([blocks(group) for group in tokens.chunk(groups)])
        else:
            tokens = blocks(tokens)
        return self.readout.prepare(tokens) if start < stop == self.readout_layer else tokens

    def forward(self, pixels: Tensor) -> Tensor:
        return self.readout(self.forward_blocks(self.stem(pixels), 0, self.readout_layer))


class TextTrunk(nn.Module):
    """A text tower up to its last feed-forward layer: token ids -> features [B, W]."""

    may_share_prefixes = False  # only if every layer but attention takes each token on its own

    def __init__(
        self,
        tokens: nn.Embedding,
        positions: Tensor,
        blocks: Iterable[Block],
        find_ends: Callable[[Tensor], Tensor],
        is_causal: bool,
    ) -> None:
        """`find_ends` gives the position [B] at which each text is read."""
        super().__init__()
        self.tokens = tokens
        self.positions = frozen(positions)
        *lower, last = blocks
        self.blocks = nn.ModuleList(
            [*lower, Block(last.norm, last.attention, nn.Identity(), _Zero())]
        )
        self._find_ends = find_ends
        self._is_causal = is_causal

    def length_of(self, token_ids: Tensor) -> int:
        """Return how many positions a batch needs. A causal tower never reads the padding."""
        return int(self._find_ends(token_ids).max()) + 1 if self._is_causal else token_ids.shape[1]

    def forward(self, token_ids: Tensor) -> Tensor:
        ends, length = self._find_ends(token_ids), self.length_of(token_ids)
        tokens = self.tokens(token_ids[:, :length]) + self.positions[:length]
        is_shared = self._is_causal and self.may_share_prefixes
        prefixes = Prefixes.of(token_ids[:, :length], ends) if is_shared else None
        tokens = prefixes.pack(tokens) if prefixes else tokens
        for block in self.blocks:
            tokens = block(tokens, self._is_causal, prefixes)
        tokens = prefixes.unpack(tokens) if prefixes else tokens
        return tokens.take_along_dim(ends[:, None, None], 1)[:, 0]


class _Zero(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return torch.zeros_like(tokens)


def frozen(tensor: Tensor) -> nn.Parameter:
    """Return a parameter that shares the tensor's memory and is not trained."""
    return nn.Parameter(tensor.detach(), requires_grad=False)


class BorrowedLinear(nn.Linear):
    """A Linear layer over some rows of a library's weight and bias, without copying them."""

    def __init__(self, weight: Tensor, bias: Tensor | None, rows: slice = slice(None)) -> None:
        outputs, inputs = weight[rows].shape
        super().__init__(inputs, outputs, bias=bias is not None, device="meta")
        self.weight = frozen(weight[rows])
        if bias is not None:
            self.bias = frozen(bias[rows])
        self.source_id = id(weight)  # not a reference, which deepcopy would follow
        self.rows = rows


def unpack(weight: Tensor, bias: Tensor, parts: int) -> list[nn.Linear]:
    """Return Linear layers over the equal parts of a packed projection."""
    size = len(weight) // parts
    return [BorrowedLinear(weight, bias, slice(i * size, (i + 1) * size)) for i in range(parts)]


def linear_layers(mlp: nn.Module) -> dict[str, nn.Linear]:
    """Return a module's linear layers by name. A feed-forward layer's input layer comes first."""
    return {name: layer for name, layer in mlp.named_modules() if isinstance(layer, nn.Linear)}


def copy_sharing_weights(module: ModuleT, dtype: torch.dtype | None = None) -> ModuleT:
    """Return new modules over the same frozen tensors, so that no run can disturb another.

    With `dtype`, the tensors that are not of that type are converted.
    """
    tensors = {id(p): frozen(p.to(dtype or p.dtype)) for p in module.parameters()}
    return copy.deepcopy(module, tensors)


def _attend(q: Tensor, k: Tensor, v: Tensor, is_causal: bool) -> Tensor:
    if q.is_cpu and q.dtype == torch.bfloat16 and not is_causal:
        # At a few hundred tokens, plain products take half the time of the fused CPU kernel.
        return (q * q.shape[-1] ** -0.5 @ k.mT).softmax(-1) @ v
    return F.scaled_dot_product_attention(q, k, v, is_causal=is_causal)


def _per_head(vectors: Tensor, matrices: Tensor) -> Tensor:  # [B, H, I], [H, I, O] -> [B, H, O]
    if vectors.shape[0] == 1:
        # einsum's gradient would be an outer product, for which CUDA needs Triton and a compiler.
        return (vectors[..., None] * matrices).sum(-2)
    return torch.einsum("bhi,hio->bho", vectors, matrices)


def _adapted_weight(projection: nn.Module) -> Tensor:
    """Return a Linear's weight, with its adapter's change if PEFT has wrapped it."""
    if isinstance(projection, nn.Linear):
        return projection.weight
    return projection.weight + projection.get_delta_weight("default")  # type: ignore[operator]
