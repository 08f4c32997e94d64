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
        ("../../home/someone/cats", "cats"),
        ("../data/cats", "../data/cats"),
        ("postgres://someone:pass@db.example.org/a", "postgres://…@db.example.org/a"),
        ("https://example.org/a.zip?token=abc&sig=def", "https://example.org/a.zip?…&…"),
        ("ask some.one@example.org, mAP@0.5", "ask …, mAP@0.5"),
        ("train.py --hf-token abc --password=def --pad-token x", "train.py … … --pad-token x"),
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
        "author": "someone",
        "aws_secret_access_key": "z",
        "settings": {"hub_token": "x", "wandb_api_key": "y", "pad_token": "[PAD]", "lr": 0.1},
    }
    assert public(facts) == {"settings": {"pad_token": "[PAD]", "lr": 0.1}}
