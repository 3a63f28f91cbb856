"""Writes into arguments, and results that share memory."""

import pytest
import torch
from pytorch.harness import OPTIONS, check, compiled, integers, normal, tensor, trace_of, twins


def written_elements(regions):
    graphs = [trace_of(*call).graph for call in regions]
    assert not any(graph.results for graph in graphs), "something was copied"
    return sum(
        store.node.size.evaluate(graph.symbols) for graph in graphs for store in graph.stores
    )


def test_a_write_into_a_window_touches_nothing_else(regions):
    def paste(canvas, patch):
        canvas[3:19, 5:38] = patch - 1

    ints = {"dtype": torch.int32}
    check(paste, (integers(0, 99, 24, 64, **ints), integers(0, 99, 16, 33, **ints)))
    assert written_elements(regions) == 16 * 33


def test_several_writes_into_one_buffer(regions):
    def fill(x, row):
        x[1] = row
        x[:, :3] *= 2
        x[4:, ::2] = 0

    check(fill, (normal(6, 10), normal(10)), exact=True)
    assert written_elements(regions) == 10 + 6 * 3 + 2 * 5


def test_a_write_into_another_order_of_axes():
    check(lambda x, into: into.copy_(x + 3), (normal(40, 24), normal(24, 40).t()), exact=True)


@pytest.mark.parametrize(
    "update",
    [
        lambda x: x.copy_(x.t().clone()),
        lambda x: x[:-2].copy_(x[2:].clone()),
        lambda x: x.copy_(x.flip(0)),
        lambda x: x.view(-1)[7:900].add_(1),
        lambda x: x.diagonal().zero_(),
    ],
)
def test_an_update_reads_the_old_values(update):
    check(update, (normal(96, 96),), exact=True, fallback=True)


def test_reads_before_and_after_a_write_see_what_eager_sees():
    def function(x, weight):
        before = x.clone()
        x[0] = (x @ weight)[1]
        after = x @ weight
        return before * after, x.sum(0)

    check(function, (integers(-3, 3, 4, 4).float(), integers(-3, 3, 4, 4).float()), fallback=True)


def test_two_arguments_swap():
    def swap(a, b):
        kept = a.clone()
        a.copy_(b)
        b.copy_(kept)

    check(swap, (normal(70), normal(70)), exact=True)


def test_arguments_that_overlap():
    def function(a, b):
        a.mul_(2)
        return a + b

    base = normal(40)
    check(function, (base[:30], base[10:]), exact=True, fallback=True)


def test_an_optimiser_step_is_one_region(regions):
    def step(weight, momentum, gradient):
        momentum.mul_(0.5).add_(gradient)
        weight.sub_(momentum, alpha=0.25)

    check(step, (normal(300), normal(300), normal(300)))
    assert len(regions) == 1
    assert written_elements(regions) == 600


def test_adam_on_lists_of_parameters_leaves_nothing_to_pytorch(stayed):
    ours = [normal(5, 8, grad=True), normal(8, grad=True)]
    theirs = twins(ours)
    step, eager_step = (torch.optim.AdamW(each, 0.1, foreach=True).step for each in (ours, theirs))
    step = torch.compile(step, backend="warpfuse", options=OPTIONS)
    for _ in range(3):
        for parameter, twin in zip(ours, theirs, strict=True):
            parameter.grad = twin.grad = torch.randn_like(twin)
        step()
        eager_step()
    torch.testing.assert_close(ours, theirs)
    assert not stayed()


def test_a_cache_is_updated_where_it_lies(stayed, regions):
    def decode(cache, position, key, query):
        cache.index_copy_(0, position, key * 2)
        return query @ cache.t()

    call = normal(8, 16), tensor([5], torch.int64), normal(1, 16), normal(1, 16)
    check(decode, call, fallback=True)
    assert stayed() == {"index_copy_", "mm"}
    assert len(regions) == 1


def test_results_alias_what_they_alias_in_eager():
    def function(x):
        y = x + 1
        return x[1:], y, y.t(), x + 1, x.clone(), x.mul_(2)

    x = normal(4, 4)

    def sharing(x, results):
        addresses = [each.untyped_storage().data_ptr() for each in (x, *results)]
        return [addresses.index(address) for address in addresses]

    twin = twins(x)
    assert sharing(x, compiled(function)(x)) == sharing(twin, function(twin))


def test_running_statistics_move_as_in_eager():
    def normalise(x, mean, variance):
        return torch.nn.functional.batch_norm(x, mean, variance, training=True)

    check(normalise, (normal(8, 5, grad=True), normal(5), normal(5).abs()))


def test_a_saved_value_survives_a_later_change_of_the_buffer():
    def function(weight, buffer):
        buffer[:2] += 1
        return (buffer.clone() * weight).sum()

    weight, buffer = normal(4, grad=True), tensor([1, 2, 3, 4])
    loss = compiled(function)(weight, buffer)
    buffer.zero_()
    loss.backward()
    assert weight.grad.tolist() == [2, 3, 3, 4]
