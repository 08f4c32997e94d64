import pyarrow as pa

from evalkit.runs.masking import masked, masked_ids


def test_addresses_are_masked_and_stay_distinct():
    ids = [
        "ann@example.com",
        "Ann@example.com",
        "o'neil@mail.example.org/3.jpg",
        "o'neil@mail.example.org/4.jpg",
    ]
    hidden = masked_ids(pa.chunked_array([ids[:1], ids[1:]]))
    assert isinstance(hidden, pa.ChunkedArray)
    assert len(set(hidden.to_pylist())) == 4
    assert not any(part in text for text in hidden.to_pylist() for part in ("@", "nn", "neil", "example"))
    assert hidden.to_pylist() == [masked(text) for text in ids]
    assert masked_ids(hidden).equals(hidden)


def test_other_ids_are_unchanged():
    ids = ["7.jpg", "icon@2x.png", "recall@0.5", "@handle", "", None]
    assert masked_ids(pa.array(ids)).to_pylist() == ids
    assert masked_ids(pa.array([3, 1])).to_pylist() == [3, 1]
