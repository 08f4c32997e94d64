"""Over all ranks, a loader's rows come once each, however it batches."""

import pytest

torch = pytest.importorskip("torch")
LoaderPass = pytest.importorskip("evalkit.integrations.loaders").LoaderPass
data = torch.utils.data


@pytest.mark.parametrize("n", [1, 2, 7, 12, 13])
@pytest.mark.parametrize("batching", [1, 2, 5, "by a sampler", "already done"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_padding_is_dropped(n, batching, shuffle):
    rows = torch.arange(2 * n).reshape(n, 2) if batching == "already done" else torch.arange(n)
    seen = []
    for rank in range(3):
        sampler = data.DistributedSampler(rows, 3, rank, shuffle)
        if batching == "by a sampler":
            loader = data.DataLoader(rows, batch_sampler=data.BatchSampler(sampler, 2, False))
        else:
            loader = data.DataLoader(rows, None if batching == "already done" else batching, sampler=sampler)
        one_pass = LoaderPass(loader)
        for own in filter(None, (one_pass.own_rows({"target": batch, "weight": 2}) for batch in loader)):
            seen += own["target"].tolist()
            assert isinstance(batching, str) or own["ids"] == own["target"].tolist()
    assert sorted(seen) == rows.flatten().tolist()
