"""Training steps replayed as CUDA graphs. Launching a small step's kernels takes longer than running them."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from carakit.devices import out_of_memory

_stream = cache(torch.cuda.Stream)  # records can share memory only if they are made on one stream


class Replay:
    """A whole step of `optimiser`, which depends on its arguments and other tensors alone, and never waits for one.

    On CUDA, the first call with some shapes runs as usual, the second is recorded, and the rest replay the record.
    They all give what the step itself would, random numbers included.
    """

    def __init__(self, optimiser: torch.optim.Optimizer) -> None:
        self.optimiser, self.fits = optimiser, True
        self._met: set[tuple[torch.Size, ...]] = set()
        self._records: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, tuple[Tensor, ...], Tensor]] = {}

    def __call__(self, step: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        shapes = tuple(each.shape for each in inputs)
        if inputs[0].is_cuda and self.fits and shapes in self._met and shapes not in self._records:
            self._record(step, shapes, tuple(each.clone() for each in inputs))
        self._met.add(shapes)
        if shapes not in self._records:
            return step(*inputs)
        graph, slots, result = self._records[shapes]
        for slot, each in zip(slots, inputs, strict=True):
            slot.copy_(each)
        graph.replay()
        return result.clone()

    def give_up(self) -> None:
        """Free the records' memory, and make no more."""
        self.fits = False
        self._records.clear()
        self.optimiser.zero_grad()

    def _record(self, step: Callable[..., Tensor], shapes: tuple[torch.Size, ...], slots: tuple[Tensor, ...]) -> None:
        # No record's memory outlives its replay, so they can all share the first one's.
        pool = next((graph.pool() for graph, _, _ in self._records.values()), None)
        graph, groups, where = torch.cuda.CUDAGraph(), self.optimiser.param_groups, slots[0].device
        try:
            for group in groups:
                group["capturable"] = True  # a fused optimiser always is, but warns if it is told so and not recorded
            with torch.cuda.device(where), torch.cuda.graph(graph, pool, _stream(where), "thread_local"):
                self._records[shapes] = graph, slots, step(*slots)
        except RuntimeError as error:
            if not out_of_memory(error):
                raise
            self.give_up()
        finally:
            for group in groups:
                group["capturable"] = False
