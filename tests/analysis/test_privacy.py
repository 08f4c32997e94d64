import pytest

from evalkit.analysis.privacy import public


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/home/someone/my data/cats", "cats"),
        (r"C:\Users\someone\data\cats", "cats"),
        ("~/data/cats/", "cats"),
        ("/home/someone", "~"),
        ("train.py --data /home/someone/cats --lr 0.1", "train.py --data cats --lr 0.1"),
        ("/home/someone/bin/python --data=/home/someone/cats", "python --data=cats"),
        ("timm/resnet18", "timm/resnet18"),
        ("pixels / 16, T-shirt/top, 1/2/3", "pixels / 16, T-shirt/top, 1/2/3"),
        ("https://example.org/a/b", "https://example.org/a/b"),
    ],
)
def test_absolute_paths_lose_their_folders(text, shown):
    assert public({"settings": [text]}) == {"settings": [shown]}


def test_private_keys_go():
    facts = {
        "user": "someone",
        "settings": {"hub_token": "x", "wandb_api_key": "y", "pad_token": "[PAD]", "lr": 0.1},
    }
    assert public(facts) == {"settings": {"pad_token": "[PAD]", "lr": 0.1}}
