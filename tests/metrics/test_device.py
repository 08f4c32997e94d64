"""The GPU path. Most tests send CPU tensors down it; those marked gpu repeat them on CUDA."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evalkit import InputError, MetricLogger, logger

torch = pytest.importorskip("torch")
device_module = pytest.importorskip("evalkit.metrics.device")

NAN = float("nan")
CUDA = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]


@pytest.fixture(autouse=True)
def tensors_stay_on_their_device(monkeypatch):
    monkeypatch.setattr(logger, "_stays_on_device", torch.is_tensor)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=CUDA)])
def device(request):
    return request.param


def batches():
    rng = np.random.default_rng(0)
    scores, labels = rng.normal(size=(40, 5)).astype("float32"), rng.integers(0, 5, 40)
    maps, hot = rng.integers(0, 5, (4, 3, 6)), np.eye(5)[labels]
    padded, names = np.where(labels == 2, -100, labels), np.array(list("abcde"))
    odd = np.array([7, -3, 100, 2, 50])
    return {
        "scores": ({}, scores, labels, None),
        "ties": ({}, scores.round(), labels.astype("uint8"), None),
        "labels": ({"classes": 5}, scores.argmax(1), labels[:, None].astype("float32"), None),
        "padding": ({"ignore_index": -100}, np.where(padded[:, None] < 0, NAN, scores), padded, None),
        "ignored class": ({"classes": names, "ignore_index": "b"}, scores, labels, None),
        "text": ({"classes": names}, scores, names[labels], None),
        "odd labels": ({"classes": odd}, odd[scores.argmax(1)], odd[labels], None),
        "weights": ({}, scores, padded, rng.random(40) * (padded >= 0)),
        "one weight": ({}, scores, labels, np.array(0.1)),
        "one-hot": ({"classes": 5, "ignore_index": 0}, scores, hot, None),
        "both one-hot": ({"one_hot": True}, hot[::-1] > 0, hot > 0, None),
        "threshold": ({"threshold": 0.3}, np.float32([0.3, 0.31, -1]), np.array([True, True, False]), None),
        "half threshold": ({"threshold": 0.3}, np.float16([[0.3], [0.31]]), np.array([1, 1]), None),
        "binary maps": ({"threshold": 0, "classes": 2}, maps - 2.0, maps[::-1] > 2, None),
        "score maps": ({}, rng.normal(size=(4, 5, 3, 6)), maps, rng.random(4)),
        "classes last": ({"class_axis": -1}, rng.normal(size=(4, 3, 6, 5)), maps, rng.random(maps.shape)),
        "label maps": ({"classes": 5}, maps[::-1], maps, None),
        "one row": ({}, scores[0], np.array(3), None),
    }


BATCHES = batches()


def on(device, array):
    return array if array is None or array.dtype.kind == "U" else torch.tensor(array.copy(), device=device)


@pytest.mark.parametrize("case", BATCHES)
@pytest.mark.parametrize("dense_limit", [4096, 1])
def test_the_device_counts_as_the_host_does(case, dense_limit, device, monkeypatch):
    monkeypatch.setattr(device_module, "DENSE_LIMIT", dense_limit)
    monkeypatch.setattr(device_module, "_MOST_BATCHES", 2)
    settings, predicted, target, weight = BATCHES[case]
    host, m = MetricLogger(**settings), MetricLogger(**settings)
    for where in device, device, device, "cpu", "numpy":
        host.log(predicted, target, weight)
        rest = (target, weight) if where == "numpy" else (on(where, target), on(where, weight))
        m.log(on(device, predicted), *rest)
    assert m._counter.devices
    assert_allclose(m.matrix, host.matrix)
    assert m.matrix.dtype == host.matrix.dtype
    assert m.summary() == pytest.approx(host.summary())


@pytest.mark.parametrize("case", BATCHES)
def test_log_reads_no_value(case, monkeypatch):
    # Meta tensors have no values: anything that would wait for a GPU, such as item(), nonzero() or a copy
    # to the host, raises. Uploads could wait without reading, so they must be asked not to block.
    def upload(tensor, *args, to=torch.Tensor.to, **options):
        assert not tensor.is_cpu or options["non_blocking"]
        return to(tensor, *args, **options)

    monkeypatch.setattr(torch.Tensor, "to", upload)
    monkeypatch.setattr(device_module, "_MOST_BATCHES", 2)
    settings, predicted, target, weight = BATCHES[case]
    m = MetricLogger(**settings)
    for _ in range(2):
        m.log(on("meta", predicted), on("meta", target), on("meta", weight))
        m.log(on("meta", predicted), target, weight)
    m.log(on("meta", predicted), target, weight)
    repr(m)
    (tally,) = m._counter.devices.values()
    assert tally._counted >= 4
    with pytest.raises((RuntimeError, NotImplementedError)):
        _ = m.accuracy


def test_the_usual_batch_costs_two_operations():
    from torch.utils._python_dispatch import TorchDispatchMode

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            operations.append(str(operation))
            return operation(*args, **(kwargs or {}))

    operations, m, batch = [], MetricLogger(3), (torch.eye(3), torch.arange(3))
    with Recorder():
        m.log(*batch)
    assert operations == ["aten.max.dim", "aten.clone.default"]


@pytest.mark.parametrize("case", [pytest.param(case, marks=CUDA) for case in BATCHES])
def test_log_never_synchronises_cuda(case):
    settings, predicted, target, weight = BATCHES[case]
    m, batch = MetricLogger(**settings), [on("cuda", array) for array in (predicted, target, weight)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(300):
            m.log(*batch)
        m.log(batch[0], target, weight)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert m.n > 0


GOOD = [[0.1, 0.9], [0.8, 0.2]]


@pytest.mark.parametrize(
    ("predicted", "target", "weight", "message"),
    [
        ([[0.1, 0.9], [0.8, NAN]], [1, 0], None, "NaN scores"),
        (GOOD, [1, 2], None, "target to be from 0 to 1, for 2 classes, got 2"),
        (GOOD, [1, -7], None, "got -7"),
        (GOOD, [1, 2**62], None, "target"),
        (GOOD, [1, 0.5], None, "got 0.5"),
        (GOOD, [1, NAN], None, "got nan"),
        ([1, 7], [1, 0], None, "predicted.*got 7"),
        ([0.9, 0.2], [1, 0], None, "threshold"),
        (GOOD, [[0.3, 0.7], [1, 0]], None, "one-hot"),
        ([[0, 1], [1, 0]], [[0, 1], [1, 0]], None, "one_hot"),
        (GOOD, [1, 0], [1, -2], "weights.*got -2"),
        (GOOD, [1, 0], [1, NAN], "weights"),
    ],
)
def test_a_bad_batch_is_masked_and_raised_once(predicted, target, weight, message, device):
    m = MetricLogger(2)
    good = GOOD, [1, 1], None
    for batch in good, (predicted, target, weight), good, (predicted, target, weight):
        m.log(*(None if part is None else torch.tensor(part, device=device) for part in batch))
    with pytest.raises(InputError, match=f"2 of the 4 batches.*Batch 2: .*{message}"):
        _ = m.accuracy
    assert m.cells() == [(1, 0, 2), (1, 1, 2)]
    m.log(torch.tensor(GOOD, device=device), [0, 0])
    assert m.matrix.tolist() == [[1, 1], [2, 2]]
    assert m.matrix.dtype == np.int64


def test_a_bad_shape_raises_at_once(device):
    m = MetricLogger()
    with pytest.raises(InputError, match="shape"):
        m.log(torch.eye(3, device=device), torch.arange(2, device=device))
    with pytest.raises(InputError, match="weight"):
        m.log(torch.eye(3, device=device), torch.arange(3, device=device), [1, 1])
    assert m.classes == []


def test_buffers_may_be_reused_and_graphs_are_dropped(device):
    m = MetricLogger(2)
    scores = torch.tensor(GOOD, device=device, requires_grad=True).bfloat16()
    target, weight = torch.tensor([1, 1], device=device), torch.ones(2, device=device, requires_grad=True)
    m.log(scores, target, weight)
    m.log(target, target)
    (tally,) = m._counter.devices.values()
    assert not any(tensor.requires_grad for tensor in tally._sums.values())
    for tensor in scores, target, weight:
        tensor.detach().zero_()
    assert m.cells() == [(1, 0, 1), (1, 1, 3)]


def test_inference_mode_may_end_before_the_read(device):
    m = MetricLogger()
    with torch.inference_mode():
        for size in 3, 2:
            m.log(torch.eye(3, device=device)[:size], torch.arange(size, device=device))
    m.log(torch.eye(3, device=device), torch.arange(3, device=device))
    assert m.support.tolist() == [3, 3, 2]


def test_labels_of_unknown_classes_go_to_the_host(device):
    m = MetricLogger()
    m.log(torch.tensor([4], device=device), torch.tensor([1], device=device))
    assert m.cells() == [(1, 4, 1)]


def test_narrow_labels_are_not_mistaken_for_padding(device):
    m, labels = MetricLogger(200, ignore_index=-100), torch.tensor([156], dtype=torch.uint8, device=device)
    m.log(labels, labels)
    assert m.cells() == [(156, 156, 1)]


@pytest.mark.parametrize("scores_type", [torch.float8_e4m3fn, torch.float8_e5m2, torch.uint16])
@pytest.mark.parametrize("weight_type", [None, torch.uint16, torch.uint32, torch.float8_e4m3fn])
def test_types_that_torch_only_stores(scores_type, weight_type, device):
    scores = torch.tensor([[1, 2], [4, 0], [0, 8]], device=device).to(scores_type)
    weight = weight_type and torch.tensor([1, 1, 2], device=device).to(weight_type)
    m = MetricLogger(2)
    m.log(scores, torch.tensor([1, 0, 0], device=device), weight)
    assert m.accuracy == (0.5 if weight_type else 2 / 3)


@pytest.mark.parametrize(
    ("own", "autocast"), [(torch.float16, torch.bfloat16), (torch.bfloat16, torch.float16)]
)
def test_half_precision_under_autocast(own, autocast, device):
    m = MetricLogger(3)
    with torch.autocast(device, autocast):
        m.log(torch.eye(3, dtype=own, device=device), torch.tensor([0, 1, 1], device=device))
        assert m.accuracy == 2 / 3


@pytest.mark.parametrize("on_device", [True, False])
def test_logging_in_a_compiled_step_compiles_nothing_again(on_device, monkeypatch):
    monkeypatch.setattr(logger, "_stays_on_device", lambda values: on_device and torch.is_tensor(values))
    m = MetricLogger(3)

    @torch.compile(backend="eager")
    def step(scores, target):
        m.log(scores * 2, target)

    torch.compiler.reset()
    step(torch.eye(3), torch.tensor([0, 1, 1]))
    with torch.compiler.set_stance("fail_on_recompile"):
        for _ in range(139):
            step(torch.eye(3), torch.tensor([0, 1, 1]))
    assert (m.n, m.accuracy) == (420, 2 / 3)
