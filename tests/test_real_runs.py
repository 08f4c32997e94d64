"""The published answers for real predictions."""

import pytest

from evalkit import evaluate


def values(evaluation):
    return {name: estimate.value for name, estimate in evaluation.results.metrics.items()}


@pytest.mark.parametrize("name", ["cifar10-augmented", "cifar10-image-files"])
def test_cifar10(data_dir, name):
    evaluation = evaluate(data_dir / "runs" / name)
    expected = {"accuracy": 0.92, "macro_f1": 0.91973, "ece": 0.02924, "macro_roc_auc": 0.99590}
    assert {key: values(evaluation)[key] for key in expected} == pytest.approx(expected, abs=5e-6)
    pair = evaluation.to_dict()["confused_pairs"][0]
    assert (pair["true"], pair["predicted"], pair["count"]) == ("cat", "dog", 82)
    assert len(evaluation.results.gallery.mistakes) == 800
    assert len(evaluation.to_html().encode()) < 3_000_000


def test_the_temperature(data_dir):
    results = evaluate(data_dir / "runs" / "cifar10-augmented", depth="findings").results
    assert results.calibration.temperature.value == pytest.approx(1.343, abs=5e-4)
    assert results.calibration.temperature.ece == pytest.approx(0.0092, abs=5e-5)
    assert "overfitting" not in [finding.code for finding in results.findings]


def test_the_plain_run_overfits(data_dir):
    evaluation = evaluate(data_dir / "runs" / "cifar10-plain", depth="findings")
    assert values(evaluation)["ece"] == pytest.approx(0.06088, abs=5e-6)
    assert "overfitting" in [finding.code for finding in evaluation.results.findings]


def test_noisy_mnist(data_dir):
    evaluation = evaluate(data_dir / "runs" / "noisy-mnist")
    expected = {"mse": 0.002370, "mae": 0.03456, "r2": 0.97138}
    assert {key: values(evaluation)[key] for key in expected} == pytest.approx(expected, rel=3e-4)
    worst = evaluation.to_dict()["slices"][0]
    assert worst["description"] == "noise = removed"
    assert (worst["mse"], worst["elsewhere"]) == pytest.approx((0.00402, 0.00074), abs=5e-6)


@pytest.mark.parametrize(
    ("name", "classes", "bins", "expected", "tolerance"),
    [
        (
            "imagenet_resnet34.csv",
            "imagenet",
            10,
            {"accuracy": 0.75112, "macro_f1": 0.74796, "ece": 0.0779},
            5e-5,
        ),
        ("imagenet_senet154.csv", "imagenet", 10, {"accuracy": 0.81224, "ece": 0.0506}, 5e-5),
        ("snacks.csv", None, 10, {"accuracy": 0.86345, "ece": 0.0244}, 5e-5),
        (
            "cifar100_wideresnet.npz",
            "cifar100",
            15,
            {"accuracy": 0.7543, "ece": 0.05806, "macro_roc_auc": 0.99082},
            5e-6,
        ),
        ("cifar10_crossval.npz", None, 15, {"accuracy": 0.9294, "ece": 0.03259}, 5e-6),
        ("imdb_crossval.npz", None, 15, {"accuracy": 0.89576, "macro_roc_auc": 0.95805}, 5e-6),
    ],
)
def test_published(published, name, classes, bins, expected, tolerance):
    found = values(
        evaluate(published / name, classes=classes and published / f"{classes}_classes.txt", bins=bins)
    )
    assert {key: found[key] for key in expected} == pytest.approx(expected, abs=tolerance)
