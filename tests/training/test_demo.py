from joblib import parallel_config

from nearcase.bundle.archive import load_bundle
from nearcase.training.demo import demo_bundle


def test_a_demo_is_trained_once_with_validated_figures(tmp_path):
    first, second = [], []

    with parallel_config(backend="sequential"):
        path = demo_bundle("heart", tmp_path / "cache", first.append)

    card = load_bundle(path.read_bytes()).card
    assert card["validation"]["overall"]["model"]["auc"]["value"] > 0.85
    assert "demonstration" in card["description"].lower()
    assert first == sorted(first)
    assert first[-1] == 1
    assert demo_bundle("heart", tmp_path / "cache", second.append) == path
    assert second == []
