import hashlib
import io
import json
import pickle
import stat
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from nearcase.bundle.archive import dump_bundle, load_bundle, save_bundle
from nearcase.bundle.bundle import Bundle
from nearcase.domain.cases.encoding import EncodedCases
from nearcase.domain.errors import BadBundle
from nearcase.training.fitting.fit import fit
from nearcase.training.recipes.options import Recipe, TrainingOptions
from tests.support.cohorts import RECIPES_AND_TASKS, made_up, made_up_bundle


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def zipped(files, compression=zipfile.ZIP_STORED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def files():
    with zipfile.ZipFile(io.BytesIO(dump_bundle(made_up_bundle("blend")))) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def forged(files, changes=None, **manifest):
    """With checksums that fit, as anyone who edits a bundle on purpose would make them."""
    arrays = {name: content for name, content in (files | (changes or {})).items() if content is not None}
    original = json.loads(arrays.pop("manifest.json"))
    checksums = {name: hashlib.sha256(content).hexdigest() for name, content in arrays.items()}
    return zipped({"manifest.json": json.dumps(original | {"checksums": checksums} | manifest), **arrays})


def with_first(value):
    def change(array):
        array.flat[0] = value
        return array

    return change


@pytest.mark.parametrize(("recipe", "task"), RECIPES_AND_TASKS)
def test_a_bundle_loads_as_it_was_saved(recipe, task):
    bundle, rows = (
        replace(made_up_bundle(recipe, task), card={"auc": [0.8, None]}),
        made_up(50, seed=1)[1].rows,
    )
    rows[::3, 1] = np.nan

    loaded = load_bundle(dump_bundle(bundle))

    assert (loaded.name, loaded.spec, loaded.card) == (bundle.name, bundle.spec, bundle.card)
    assert loaded.version == bundle.version
    assert loaded.model.predict(EncodedCases(rows)).values == pytest.approx(
        bundle.model.predict(EncodedCases(rows)).values, abs=1e-12
    )


def test_the_same_rows_give_the_same_bytes_and_no_patients_identifier():
    spec, cohort = made_up(300)
    named = replace(cohort, patient_ids=tuple(f"MRN-{number}" for number in range(300)))

    fitted = fit(spec, named, TrainingOptions(Recipe.BLEND))

    assert dump_bundle(Bundle("made-up", fitted.spec, fitted.model, {})) == dump_bundle(
        made_up_bundle("blend")
    )


def test_the_version_follows_the_spec_and_the_arrays_but_not_the_name_or_card():
    bundle = made_up_bundle()

    assert replace(bundle, name="other", card={"note": 1}).version == bundle.version
    assert replace(bundle, spec=replace(bundle.spec, fewest_features=1)).version != bundle.version
    assert replace(bundle, model=made_up_bundle("blend").model).version != bundle.version


def test_a_saved_bundle_is_its_owners_alone_even_over_an_open_file(tmp_path):
    path = tmp_path / "model.nearcase"
    path.touch(mode=0o644)

    save_bundle(made_up_bundle(), path)

    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert list(tmp_path.iterdir()) == [path]
    assert load_bundle(path.read_bytes()).version == made_up_bundle().version


def test_forging_alone_spoils_nothing(files):
    assert load_bundle(forged(files)).version == made_up_bundle("blend").version


def test_a_newer_format_says_to_upgrade_whatever_else_it_holds():
    with pytest.raises(BadBundle, match=r"newer format \(99\).*Upgrade"):
        load_bundle(zipped({"manifest.json": '{"format": 99}'}))


def test_a_pickle_is_refused_and_not_run(files, tmp_path):
    payload = RunsCode(tmp_path / "ran")

    with pytest.raises(BadBundle, match="pickle or joblib"):
        load_bundle(pickle.dumps(payload))
    with pytest.raises(BadBundle, match="not plain numbers"):
        load_bundle(forged(files, {"rows.npy": npy(np.array([payload]))}))
    assert not payload.path.exists()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("ensemble/memory/points", with_first(np.nan), "impossible numbers"),
        ("ensemble/memory/weights", with_first(0), "impossible numbers"),
        ("ensemble/memory/points", lambda array: array[:, 1:], "wrong shape"),
        ("ensemble/memory/points", lambda array: array.astype(np.float32), "wrong type"),
        ("ensemble/memory/targets", with_first(-1), "does not fit its spec"),
        ("ensemble/forest/left", with_first(10**9), "points outside its nodes"),
        ("ensemble/forest/left", with_first(-1), "points outside its nodes"),
        ("ensemble/forest/left", np.zeros_like, "not made of trees"),
        (
            "ensemble/forest/left",
            lambda left: np.where(np.arange(len(left)) == 1, 0, left),
            "not made of trees",
        ),
        ("ensemble/forest/column", with_first(99), "points outside its columns"),
        ("ensemble/forest/roots", lambda roots: np.tile(roots, 100), "more than 1,000 trees"),
        ("ensemble/intercept", with_first(5), "does not give the predictions"),
        ("ensemble/memory/scales", with_first(1e300), "cannot be computed"),
        ("gaps/precision", np.zeros_like, "cannot be computed"),
        ("columns/source", with_first(6), "points outside its features"),
        ("outcomes", with_first(7), "does not fit its spec"),
        ("rows", lambda rows: rows[:0], "wrong shape"),
    ],
)
def test_an_unsound_array_is_refused_with_its_cause(files, name, change, cause):
    array = change(np.load(io.BytesIO(files[f"{name}.npy"])))

    with pytest.raises(BadBundle, match=cause):
        load_bundle(forged(files, {f"{name}.npy": npy(array)}))


def test_a_header_that_claims_terabytes_allocates_nothing(files):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    )

    with pytest.raises(BadBundle, match="size that it claims"):
        load_bundle(forged(files, {"rows.npy": header.getvalue()}))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda files: b"", "not a zip file"),
        (lambda files: b"age,outcome\n", "not a zip file"),
        (lambda files: zipped(files)[:-100], "not a zip file"),
        (lambda files: zipped({"bomb": bytes(10**7)}, zipfile.ZIP_DEFLATED), "not zipped by nearcase"),
        (lambda files: b"PK\x01\x02" * 200_000, "too many entries"),
        (lambda files: zipped({"other.txt": "x"}), "manifest is missing"),
        (lambda files: zipped({"manifest.json": "[" * 100_000}), "manifest cannot be read"),
        (lambda files: zipped({"manifest.json": " " * 5_000_000}), "too large"),
        (lambda files: zipped(files | {"outcomes.npy": npy(np.zeros(300))}), "checksums"),
        (lambda files: forged(files, {"outcomes.npy": None}), "outcomes is missing"),
        (lambda files: forged(files, {"ensemble/forest/left.npy": None}), "left is missing"),
        (lambda files: forged(files, {"extra.npy": npy(np.zeros(3))}), "arrays that no model has"),
        (lambda files: forged(files, spec={"features": []}), "manifest cannot be read"),
        (lambda files: forged(files, reference_predictions=[]), "does not give the predictions"),
    ],
)
def test_a_file_that_is_no_sound_bundle_is_refused_with_its_cause(files, make, cause):
    with pytest.raises(BadBundle, match=cause):
        load_bundle(make(files))


def test_a_changed_byte_is_refused_or_changes_nothing():
    bundle, random = made_up_bundle(), np.random.default_rng(0)
    data, refused = dump_bundle(bundle), 0
    # The zip's directory is at the end.
    for place in [*random.integers(len(data), size=50), *range(len(data) - 120, len(data))]:
        damaged = bytearray(data)
        damaged[place] ^= random.integers(1, 256)
        try:
            assert load_bundle(bytes(damaged)).version == bundle.version
        except BadBundle:
            refused += 1

    assert refused > 100
