"""From a module and data in each usual form to a run, with the model left as it was."""

import copy
import gc
import tempfile

import numpy as np
import pytest
import torch
from marked import CLASSES, CORNER, as_dataset, fooled_network, marked_pictures
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, SubsetRandomSampler, TensorDataset

from evalkit import InputError, RunWriter, evaluate, evaluate_model, examine_model
from evalkit.reading.read import read_run

PICTURES, TARGET, IS_MARKED = marked_pictures(300, share=0.25)
DATA = as_dataset(PICTURES, TARGET)
PREDICTED = np.where(IS_MARKED, 1, TARGET)


def predictions(evaluation):
    rows = evaluation.rows()
    return dict(zip(rows["id"].tolist(), rows["predicted"].astype(int).tolist(), strict=True))


def write_folder(root, pictures=PICTURES[:30], target=TARGET[:30], names=CLASSES):
    for i, (picture, label) in enumerate(zip(pictures, target, strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(root / names[label] / f"{i}.png")
    return root


class Stream(IterableDataset):
    def __iter__(self):
        return iter(DATA[i] for i in range(len(DATA)))


FORMS = {
    "dataset": lambda: DATA,
    "arrays": lambda: DATA.tensors,
    "shuffled loader": lambda: DataLoader(DATA, 64, shuffle=True, drop_last=True),
    "dicts": lambda: [{"pixel_values": picture, "label": label} for picture, label in DATA],
    "collated": lambda: DataLoader(DATA, 50, collate_fn=lambda items: tuple(zip(*items, strict=True))),
    "stream": Stream,
    "batches": lambda: list(DataLoader(DATA, 128)),
    "one-hot": lambda: TensorDataset(DATA.tensors[0], torch.eye(3)[TARGET]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_row_is_scored_once_under_its_own_position(form):
    evaluation = evaluate_model(fooled_network(), FORMS[form]())
    assert predictions(evaluation) == dict(enumerate(PREDICTED))
    assert evaluation.results.shortcuts[0].confirmed and evaluation.results.saliency.passed


def test_a_loader_keeps_its_subset():
    loader = DataLoader(DATA, 8, sampler=SubsetRandomSampler(range(100, 130)))
    assert predictions(evaluate_model(fooled_network(), loader)) == {i: PREDICTED[i] for i in range(100, 130)}


def test_data_that_changes_or_runs_out_is_scored_but_not_examined():
    once = iter(DataLoader(DATA, 64))
    restless = {"data": DATA, "transform": lambda picture: picture.roll(int(torch.randint(24, ())), 2)}
    for options in ({"data": once}, restless):
        results = evaluate_model(fooled_network(), **options).results
        assert results.n == 300 and results.saliency is None and not results.robustness
        assert any("answers differently" in note for note in results.notes)


def test_the_model_and_the_random_state_are_left_as_they_were():
    model = nn.Sequential(nn.BatchNorm2d(1), *fooled_network())
    model[3].eval()
    model[1].weight.requires_grad_(False)
    model[5].weight.grad = torch.ones(3, 144)
    model[1].register_forward_hook(lambda *_: None)
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with torch.inference_mode():
        assert evaluate_model(model, DATA, train=DATA).results.saliency.passed
    assert all(torch.equal(value, before[name]) for name, value in model.state_dict().items())
    assert [part.training for part in model] == [True, True, True, False, True, True]
    assert [name for name, one in model.named_parameters() if one.grad is not None] == ["5.weight"]
    assert [name for name, one in model.named_parameters() if not one.requires_grad] == ["1.weight"]
    assert (model[5].weight.grad == 1).all() and torch.equal(random_state, torch.get_rng_state())
    assert sum(len(part._forward_hooks) + len(part._forward_pre_hooks) for part in model.modules()) == 1
    assert torch.is_grad_enabled()


def test_the_run_holds_scores_embeddings_and_pictures_without_their_normalisation(tmp_path):
    transforms = pytest.importorskip("torchvision.transforms")
    colour = np.random.default_rng(0).integers(90, 160, (12, 8, 8, 3), np.uint8)
    transform = transforms.Compose(
        [transforms.ToTensor(), transforms.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.1))]
    )
    model = nn.Sequential(nn.Flatten(), nn.Linear(192, 5), nn.Tanh(), nn.Linear(5, 2))
    data = [(Image.fromarray(picture), i % 2) for i, picture in enumerate(colour)]
    evaluate_model(model, data, transform=transform, run=tmp_path)
    rows, inputs = read_run(tmp_path).rows, torch.stack([transform(picture) for picture, _ in data])
    assert np.array_equal(np.stack(rows.pictures.load(range(12))), colour)
    assert rows.scores.take(np.arange(12)) == pytest.approx(model(inputs).detach().numpy(), abs=1e-5)
    assert rows.embeddings.take(np.arange(12)) == pytest.approx(model[:3](inputs).detach().numpy(), abs=1e-5)


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(1)])
def test_a_model_that_ends_in_a_softmax_is_not_given_a_second(last):
    plain, ended = (nn.Sequential(*fooled_network(), *more) for more in ([], [last]))
    losses = [evaluate_model(model, DATA, examine=False).summary()["log_loss"] for model in (plain, ended)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)


@pytest.mark.parametrize("last", [nn.Identity(), nn.Sigmoid()])
def test_one_output_is_the_score_of_the_second_class(last):
    scores, target = torch.tensor([[0.2], [0.9], [0.4]]), torch.tensor([1.0, 1.0, 0.0])
    summary = evaluate_model(last, TensorDataset(scores, target)).summary()
    expected = nn.functional.binary_cross_entropy_with_logits(scores[:, 0], target)
    assert summary["log_loss"] == pytest.approx(expected.item(), rel=1e-5)


def test_folders_are_matched_by_name_and_an_unreadable_picture_is_set_aside(tmp_path):
    folder = write_folder(tmp_path / "test", names=["Left", "MIDDLE", "far_right"])
    (folder / "Left" / "broken.jpg").write_bytes(b"no picture")
    evaluate_model(fooled_network(), tmp_path, classes=["left", "middle", "far right"], run=tmp_path / ".run")
    evaluation = evaluate(tmp_path / ".run")
    assert evaluation.summary()["accuracy"] == pytest.approx((PREDICTED == TARGET)[:30].mean())
    set_aside = [{"count": 1, "reason": "with an unreadable picture"}]
    assert evaluation.to_dict()["rows"] == {"read": 31, "scored": 30, "set_aside": set_aside}
    assert any("Left/broken.jpg" in note for note in evaluation.results.notes)


def test_folders_that_match_no_class_are_asked_about_and_a_class_map_answers(tmp_path):
    folder = write_folder(tmp_path, target=TARGET[:30] % 2, names=["side", "middle"])
    with pytest.raises(InputError, match=r"'side' is none of its 3 classes.*--class-map"):
        evaluate_model(fooled_network(), folder, classes=CLASSES)
    with pytest.raises(InputError, match=r"does not name its 3 outputs.*--classes"):
        evaluate_model(fooled_network(), folder)
    rows = evaluate_model(fooled_network(), folder, classes=CLASSES, class_map={"side": ["left", 2]}).rows()
    shares = fooled_network().eval()(DATA.tensors[0][:30]).softmax(dim=1).detach().numpy()
    order = [int(name.split("/")[1].removesuffix(".png")) for name in rows["id"]]
    assert rows["confidence"].to_numpy() == pytest.approx(
        np.maximum(shares[:, 1], 1 - shares[:, 1])[order], abs=1e-5
    )
    assert rows["wrong"].tolist() == (PREDICTED != TARGET)[order].tolist()


@pytest.mark.parametrize(
    ("class_map", "message"),
    [
        ({"side": ["up"]}, "no class 'up'"),
        ({"side": ["left"], "middle": [0]}, "in both"),
        ({"edge": ["left"]}, "none of the model's classes for 'side'"),
    ],
)
def test_a_faulty_class_map_is_refused(tmp_path, class_map, message):
    folder = write_folder(tmp_path, target=TARGET[:30] % 2, names=["side", "middle"])
    with pytest.raises(InputError, match=message):
        evaluate_model(fooled_network(), folder, classes=CLASSES, class_map=class_map)


def test_numbered_folders_whose_two_orders_differ_are_asked_about(tmp_path):
    with pytest.raises(InputError, match="--classes"):
        evaluate_model(fooled_network(), write_folder(tmp_path, names=["1", "2", "10"]))
    accuracy = evaluate_model(fooled_network(), tmp_path, classes=[1, 2, 10]).summary()["accuracy"]
    assert accuracy == pytest.approx((PREDICTED == TARGET)[:30].mean())


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (print, DATA, "Expected a torch module"),
        (nn.Identity(), 3, "Expected a Dataset"),
        (nn.Identity(), "nowhere", "not a folder"),
        (nn.Identity(), [], "empty"),
        (nn.Identity(), DATA, "a row of class scores"),
        (nn.Linear(5, 3), DATA, r"could not take inputs of shape \(1, 24, 24\)"),
        (nn.Identity(), TensorDataset(torch.eye(3), torch.tensor([0.5, 1, 2])), "regression"),
        (nn.Identity(), TensorDataset(torch.eye(3)), "pairs"),
        (nn.Identity(), [(torch.ones(3), 0), (torch.ones(4), 1)], "several shapes"),
        (nn.Identity(), [(torch.ones(3), "cat")], "Give `classes`"),
    ],
)
def test_bad_input_gets_a_clear_error(model, data, message):
    with pytest.raises(InputError, match=message):
        evaluate_model(model, data)


def test_the_temporary_run_lasts_as_long_as_the_result(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    evaluation = evaluate_model(fooled_network(), DATA, examine=False)
    gc.collect()
    assert "data:image" in evaluation.show(evaluation.rows().head(1)).html
    del evaluation
    gc.collect()
    assert not list(tmp_path.glob("evalkit-*"))


def log_run(folder, logits, **options):
    with RunWriter(folder, CLASSES, **options) as run:
        run.log(logits, TARGET, ids=[f"row-{i}" for i in range(300)], images=PICTURES)


def test_a_run_from_the_writer_can_be_examined_and_loses_that_when_overwritten(tmp_path):
    model = fooled_network().eval()
    logits = model(DATA.tensors[0]).detach()
    log_run(tmp_path, logits)
    with pytest.raises(InputError, match="does not give the scores"):
        examine_model(model, as_dataset(PICTURES[::-1].copy(), TARGET), tmp_path)
    examine_model(model, DATA, tmp_path, train=DATA)
    results = evaluate(tmp_path).results
    assert results.shortcuts[0].confirmed and results.neighbours.shown
    assert sorted(results.saliency.maps) == np.flatnonzero(PREDICTED != TARGET).tolist()

    examination = (tmp_path / "examination.npz").read_bytes()
    log_run(tmp_path, logits + 1, overwrite=True)
    assert not (tmp_path / "examination.npz").exists()
    (tmp_path / "examination.npz").write_bytes(examination)  # as an older writer would leave it
    assert evaluate(tmp_path).results.saliency is None
    (tmp_path / "examination.npz").write_bytes(examination[:1000])
    assert "examination.npz is damaged" in evaluate(tmp_path).results.notes[0]


def test_robustness_keeps_to_the_threshold_of_the_run(tmp_path):
    pictures = torch.linspace(0, 1, 50).view(50, 1, 1, 1).expand(50, 1, 4, 4)
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Hardtanh(0.001, 0.999))
    target = (torch.arange(50) >= 10).long()
    with RunWriter(tmp_path, 2, threshold=0.2, score_kind="probs") as run:
        run.log(model(pictures), target, images=pictures)
    examine_model(model, TensorDataset(pictures, target), tmp_path)
    flip = evaluate(tmp_path).results.robustness[-1]
    assert (flip.accuracy, flip.change.value) == (1, 0)
    assert "Robustness" in [one.section for one in evaluate(tmp_path, threshold=0.5).results.skipped]


def test_a_trait_that_only_goes_with_the_cause_is_not_confirmed():
    """The model is fooled by a faint speck, which always comes with a plain mark in the other corner."""

    class Speck(nn.Module):
        def __init__(self):
            super().__init__()
            self.network = fooled_network()

        def forward(self, pictures):
            pictures = pictures.clone()
            pictures[:, 0, *CORNER] = (pictures[:, 0, 0, 0] == 0)[:, None, None].float()
            return self.network(pictures)

    pictures = PICTURES.copy()
    pictures[IS_MARKED, 0, 0] = 0
    results = evaluate_model(Speck(), as_dataset(pictures, TARGET)).results
    assert (
        results.shortcuts[0].box[:2] == pytest.approx((5 / 6, 5 / 6))
        and results.shortcuts[0].confirmed is False
    )
    assert "shortcut" not in [finding.code for finding in results.findings]


def test_robustness_is_the_paired_change_in_accuracy():
    robustness = {
        one["perturbation"]: one for one in evaluate_model(fooled_network(), DATA).to_dict()["robustness"]
    }
    flipped = (fooled_network().eval()(DATA.tensors[0].flip(3)).argmax(dim=1).numpy() == TARGET).mean()
    assert list(robustness) == ["blur", "noise", "jpeg", "brightness", "shift", "flip"]
    assert robustness["flip"]["accuracy"] == pytest.approx(flipped)
    change = robustness["flip"]["change"]
    assert change["low"] < change["value"] == pytest.approx(flipped - (PREDICTED == TARGET).mean())
    assert change["value"] < change["high"] < 0


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("home", ["cpu", "cuda"])
def test_a_gpu_gives_the_answers_of_the_cpu_and_the_model_goes_home(home):
    expected = evaluate_model(fooled_network(), DATA, train=DATA, device="cpu")
    model, devices = fooled_network().to(home), set()
    model.register_forward_pre_hook(lambda _, args: devices.add(args[0].device.type))
    found = evaluate_model(model, TensorDataset(*(one.to(home) for one in DATA.tensors)), train=DATA)
    assert devices == {"cuda"} and {one.device.type for one in model.parameters()} == {home}
    assert predictions(found) == predictions(expected)
    assert found.results.shortcuts[0].confirmed and found.results.saliency.passed
    assert found.results.saliency.drop == pytest.approx(expected.results.saliency.drop, rel=0.05)
    assert found.to_dict()["robustness"][-1] == expected.to_dict()["robustness"][-1]


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_model_in_half_precision_on_a_gpu(dtype):
    evaluation = evaluate_model(fooled_network().to("cuda", dtype), DATA)
    assert predictions(evaluation) == dict(enumerate(PREDICTED)) and evaluation.results.saliency.passed
