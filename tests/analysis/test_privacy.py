import time

import pytest

from evalkit.analysis.privacy import public, published_facts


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
        ("gpu01:/home/someone/data", "gpu01:data"),
        ("timm/resnet18", "timm/resnet18"),
        ("pixels / 16, T-shirt/top, 1/2/3", "pixels / 16, T-shirt/top, 1/2/3"),
        ("https://example.org/a/b", "https://example.org/a/b"),
    ],
)
def test_absolute_paths_lose_their_folders(text, shown):
    assert public(text) == shown


@pytest.mark.parametrize("unit", ["-", "a", "a.", "a@", "../", "..\\", "/a", "?a", "://", "~"])
def test_scrubbing_takes_linear_time(unit):
    start = time.process_time()
    public(unit * 100_000)
    assert time.process_time() - start < 1


def test_only_what_is_safe_by_type_or_key_is_published():
    shown = {
        "lr": 0.1,
        "pin_memory": True,
        "batch_size": 128,
        "max_steps": 1_500_000,
        "betas": [0.9, 0.999],
        "lr_scheduler_type": "cosine",
        "optimizer": {"name": "AdamW"},
        "transforms": [{"name": "flip", "p": 0.5}],
    }
    withheld = {
        "command": "train.py --hf-token abc --password=def",
        "wandbApiKey": "y",
        "api_tokens": ["abc"],
        "notes": "ask Kim",
        "pin": 4821,
        "userId": 7,
        "badge_number": 12,
        "owner": 20255501,
        "started": 1712345678.25,
        "latitude": 51.5,
        "scheduler": "tcp://node7:8786",
        "callbacks": [{"every": 2, "channel": "abc"}],
    }
    about = {"user": "someone", "settings": shown | withheld, "model": {"depth": 3, "api_key": "z"}}
    about["versions"] = {"torch": "2.9.0+cu128", "host": "node7"}
    expected = {"settings": shown, "model": {"depth": 3}, "versions": {"torch": "2.9.0+cu128"}}
    assert published_facts(about, {}) == expected


def test_card_yaml_publishes_the_keys_that_it_lists():
    about = {"commit": "abc", "settings": {"notes": "n", "data": {"root": "/home/kim/cats"}, "other": "x"}}
    card = {"publish_settings": ["commit", "settings.notes", "data"]}
    assert published_facts(about, card) == {
        "commit": "abc",
        "settings": {"notes": "n", "data": {"root": "cats"}},
    }
    assert published_facts(about, {"publish_settings": "notes"})["settings"] == {"notes": "n", "data": {}}
