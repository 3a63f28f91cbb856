"""Guard bytes around the memory that the runtime allocates: each result and scratch buffer."""

import contextlib
from unittest import mock

import torch

from language.placement import FILLER
from warpfuse.runtime import execution
from warpfuse.runtime.binding import buffers_of
from warpfuse.runtime.libraries.pytorch import PyTorch
from warpfuse.runtime.views import ALLOCATION_ALIGN, View

FENCE_BYTES = 16 * ALLOCATION_ALIGN


class Fences:
    """Memory between them starts as filler too, so an element that no kernel writes shows."""

    def __init__(self):
        self.allocations = []  # Each one's bytes, and the ranges of them that may be written.
        self.scratch_spans = {}  # By the scratch allocation's size.

    @contextlib.contextmanager
    def standing(self):
        """Holds for the calls that are first made inside it."""

        def allocator(library, view):
            return lambda: self.allocate(view, "cpu" if library.gpu is None else library.gpu)

        with (
            mock.patch.object(PyTorch, "allocator", allocator),
            mock.patch.object(execution, "place_scratch", self.place_scratch),
        ):
            yield self

    def place_scratch(self, plan, symbols):
        spans, end = [], 0
        for buffer in buffers_of(plan, "scratch"):
            spans.append(range(end, end + len(View.of_buffer(buffer, symbols).span)))
            end = spans[-1].stop + FENCE_BYTES + -spans[-1].stop % ALLOCATION_ALIGN
        self.scratch_spans[View.of_bytes(end)] = spans
        return [span.start for span in spans], end

    def allocate(self, view, device):
        size = len(view.span)
        memory = torch.full([size + 3 * FENCE_BYTES], FILLER, dtype=torch.uint8, device=device)
        start = FENCE_BYTES + -memory.data_ptr() % ALLOCATION_ALIGN
        spans = self.scratch_spans.get(view, [range(size)])
        self.allocations.append((memory, [slice(start + s.start, start + s.stop) for s in spans]))
        typed = memory[start : start + size].view(getattr(torch, view.dtype.name))
        return typed.as_strided(view.shape, view.strides)

    def check(self, results):
        fenced = {memory.untyped_storage().data_ptr() for memory, _ in self.allocations}
        assert all(result.untyped_storage().data_ptr() in fenced for result in results)
        for memory, spans in self.allocations:
            changed = memory != FILLER
            for span in spans:
                changed[span] = False
            assert not changed.any(), f"bytes {changed.nonzero()[:4, 0]} lie outside {spans}"
        self.allocations.clear()
