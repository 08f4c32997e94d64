"""Scores and multi-label batches on a device. Tests send CPU tensors that way; those marked gpu use CUDA."""

from unittest import mock

import numpy as np
import pytest

from evalkit import InputError, MetricLogger, logger

torch = pytest.importorskip("torch")
transfers = pytest.importorskip("evalkit.metrics.transfers")

CUDA = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")]
RANDOM = np.random.default_rng(0)
SCORES = RANDOM.normal(size=(40, 5)).astype("float32")
CASES = {
    "scores": ({"scores": True}, RANDOM.integers(5, size=40)),
    "multi-label": ({"task": "multilabel"}, RANDOM.integers(-1, 2, (40, 5))),
    "multi-label scores": ({"task": "multilabel", "scores": True}, RANDOM.integers(2, size=(40, 5))),
}


@pytest.fixture(autouse=True)
def tensors_stay_on_their_device(monkeypatch):
    monkeypatch.setattr(logger, "_stays_on_device", torch.is_tensor)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=CUDA)])
def device(request):
    return request.param


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_figures_are_the_hosts_and_buffers_may_be_reused(case, dtype, device):
    settings, target = CASES[case]
    host, m = MetricLogger(**settings), MetricLogger(**settings)
    for weight in (None, np.arange(40.0), torch.ones(40, device=device)):
        scores, own = torch.tensor(SCORES, device=device, requires_grad=True).to(dtype), target.copy()
        host.log(scores.detach().float().cpu().numpy(), target, weight)
        m.log(scores, torch.tensor(own, device=device) if weight is None else own, weight)
        scores.detach().zero_()
        own[:] = 0
    assert m.summary() == host.summary()


def test_a_bad_batch_is_left_out_and_raised_once(device):
    m = MetricLogger(2, scores=True)
    for target in ([0, 1], [0, 7], [1, 1]):
        m.log(torch.eye(2, device=device), torch.tensor(target, device=device))
    with pytest.raises(InputError, match=r"1 of the 3 batches.*Batch 2: .*got 7"):
        m.sync()
    assert (m.n, m.top_k_accuracy(1)) == (4, 0.75)


def test_a_batch_is_not_touched_until_it_has_arrived():
    event, count = mock.Mock(**{"query.return_value": False}), mock.Mock()
    queue = transfers.Transfers()
    for number in (1, 2):
        queue.start(number)
    queue._queue[0][1].append(event)
    queue.deliver(count, wait=False)
    assert not count.called and not event.synchronize.called
    queue.deliver(count, wait=True)
    assert event.synchronize.called and count.call_args_list == [mock.call(1), mock.call(2)]


def test_rows_that_could_be_masks_get_a_question(device):
    flags = torch.tensor([[1, 1, 0], [0, 0, 0]], device=device)
    for settings, predicted in (({"threshold": 0.5}, flags * 0.9), ({}, flags), ({"classes": 3}, flags)):
        m = MetricLogger(**settings)
        with pytest.raises(InputError, match="task"):
            m.log(predicted, flags)
            m.summary()


@pytest.mark.parametrize("case", [pytest.param(case, marks=CUDA) for case in CASES])
def test_log_never_waits_for_cuda(case):
    settings, target = CASES[case]
    m, batch = MetricLogger(**settings), [torch.tensor(array, device="cuda") for array in (SCORES, target)]
    for _ in range(20):  # so that pinned memory is at hand
        m.log(*batch)
    rows = m.n
    torch.cuda._sleep(2_000_000_000)  # about a second of work ahead of the copies
    busy = torch.cuda.current_stream().record_event()
    torch.cuda.set_sync_debug_mode("error")
    try:
        for _ in range(20):
            m.log(*batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not busy.query()
    assert m.n == 2 * rows
