"""`evalkit run`, on tiny models that are saved here as timm, transformers and the trainers save them."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

from evalkit import evaluate
from evalkit.reading.read import read_run

# From a Rust extension that transformers imports where it is installed.
pytestmark = pytest.mark.filterwarnings("ignore:type builtins.* has multiple Py_tp_repr:DeprecationWarning")
NAMES = ["tabby, tabby cat", "dog", "fox"]


@pytest.fixture
def pictures(tmp_path):
    random = np.random.default_rng(0)
    for i in range(12):
        folder = tmp_path / "pictures" / ("Tabby_cat", "dog")[i % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(40 + i, 50, 3), dtype=np.uint8)).save(
            folder / f"{i:02}.png"
        )
    return tmp_path / "pictures"


def opened(pictures):
    return [Image.open(path).convert("RGB") for path in sorted(pictures.glob("*/*.png"))]


def scores(run):
    return read_run(run).rows.scores.take(np.arange(12))


def save_timm(folder, safe=True):
    timm = pytest.importorskip("timm")
    model = timm.create_model("test_resnet", num_classes=3).eval()
    labels = {"label_names": ["tabby cat", "dog", "fox"]}
    timm.models._hub.save_for_hf(model, folder, model_config=labels, safe_serialization=safe)
    return model, timm.data.create_transform(**timm.data.resolve_model_data_config(model))


def test_a_timm_folder_is_run_with_its_own_preprocessing(cli, pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, transform = save_timm(tmp_path / "tiny")
    code, out, _ = cli("run", "tiny", "--data", pictures, "--no-examine")
    assert code == 0 and "report.html" in out
    expected = model(torch.stack([transform(picture) for picture in opened(pictures)]))
    assert scores(tmp_path / "runs" / "tiny-1") == pytest.approx(expected.detach().numpy(), abs=1e-4)


def test_a_transformers_folder_is_run_with_its_own_preprocessing(cli, pictures, tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.ViTConfig(image_size=32, patch_size=8, id2label=dict(enumerate(NAMES)), **sizes)
    torch.manual_seed(0)
    model = transformers.ViTForImageClassification(config).eval()
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    for part in (model, processor):
        part.save_pretrained(tmp_path / "vit")
    assert (
        cli("run", tmp_path / "vit", "--data", pictures, "--train", pictures, "-o", tmp_path / "run")[0] == 0
    )
    expected = model(**processor(opened(pictures), return_tensors="pt")).logits
    assert scores(tmp_path / "run") == pytest.approx(expected.detach().numpy(), abs=1e-4)
    results = evaluate(tmp_path / "run").results
    assert results.cells.margins[1].tolist() == [6, 6, 0] and results.findings[0].code == "leak"
    assert {one.shape for one in results.saliency.maps.values()} <= {(4, 4), (32, 32)}


def test_pickles_and_remote_code_are_refused(cli, pictures, tmp_path, monkeypatch):
    pytest.importorskip("transformers")
    monkeypatch.chdir(tmp_path)
    save_timm(tmp_path / "pickled", safe=False)
    save_timm(tmp_path / "custom")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "code.Config"}}
    (tmp_path / "custom" / "config.json").write_text(json.dumps(config))
    (tmp_path / "custom" / "code.py").write_text("open('ran', 'w').close()")
    for model, message in (
        ("pickled", "pickles"),
        ("pickled/pytorch_model.bin", "Pickled"),
        ("custom", "custom code"),
    ):
        code, _, err = cli("run", model, "--data", pictures)
        assert code == 2 and message in err
    assert not (tmp_path / "ran").exists() and not list((tmp_path / "runs").iterdir())


def test_the_demo_model_gives_on_a_folder_what_it_gave_in_its_own_run(cli, tmp_path):
    assert cli("train", "digits", "-o", tmp_path / "digits", "--epochs", 3)[0] == 0
    own = read_run(tmp_path / "digits").rows
    for row, picture in enumerate(own.pictures.load(range(12))):
        (tmp_path / "data" / str(own.target[row])).mkdir(parents=True, exist_ok=True)
        picture.save(tmp_path / "data" / str(own.target[row]) / f"{row:02}.png")
    assert cli("run", tmp_path / "digits", "--data", tmp_path / "data", "-o", tmp_path / "run")[0] == 0
    order = np.argsort(own.target[:12], kind="stable")
    assert scores(tmp_path / "run") == pytest.approx(own.scores.take(order), abs=1e-4)
    code, _, err = cli(
        "run", tmp_path / "digits", "--data", tmp_path / "data", "-o", tmp_path / "digits", "--overwrite"
    )
    assert code == 2 and "own run" in err
    assert "no finished model" in cli("run", tmp_path / "run", "--data", tmp_path / "data")[2]
