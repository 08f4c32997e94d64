"""Packed columns, read back by the page's own script."""

import json
from pathlib import Path

import evalkit.templates
import numpy as np
import pyarrow as pa

from evalkit.render.bundling import bundle
from evalkit.render.packing import pack_floats, pack_ids, pack_integers, pack_keys

SCRIPT = Path(evalkit.templates.__path__[0], "scripts", "unpack.js").read_text(encoding="utf-8")


def test_every_width_survives_the_way_to_the_browser(visit):
    page, random = visit(html="<p></p>"), np.random.default_rng(0)

    def unpacked(function, columns):
        return page.evaluate(
            f"(json) => {{ {SCRIPT}; return JSON.parse(json).map((one) => [...{function}(one)]) }}",
            json.dumps(columns),
        )

    integers = [random.integers(-(2**bits), 2**bits, 37) for bits in range(52)] + [
        np.full(3, 7),
        np.empty(0, int),
    ]
    assert unpacked("unpack", list(map(pack_integers, integers))) == [one.tolist() for one in integers]
    floats = [random.normal(size=9), random.normal(size=9).astype(np.float32), np.array([1e300, 0.5])]
    assert unpacked("unpack", list(map(pack_floats, floats))) == [one.tolist() for one in floats]
    keys = [random.permutation(500)[:size] for size in (0, 1, 20, 400, 500)]
    assert unpacked("unpackKeys", [pack_keys(one, 500) for one in keys]) == [sorted(one) for one in keys]
    assert unpacked("unpackKeys", [pack_keys(one, 500, True) for one in keys]) == [list(one) for one in keys]


def test_ids_too_long_for_a_script_go_as_text():
    assert pack_ids(pa.array([2**63 + 1, 5], pa.uint64())) == ["9223372036854775809", "5"]


def test_a_script_comes_once_and_after_those_that_it_needs():
    files = {"s/a.js": 'import "./b.js";\na', "s/b.js": "// why\n  b", "s/c.js": 'import "./b.js";\nc'}
    assert bundle(["s/a.js", "s/c.js", "s/b.js"], files.__getitem__) == "b\na\nc"
