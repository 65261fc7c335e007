import json
import shutil

import pytest

from erisk_edge import BundleError, Monitor
from erisk_edge.inference.bundle import MANIFEST, PARTS


@pytest.fixture
def bundle_directory(tiny_bundle, tmp_path):
    return shutil.copytree(tiny_bundle(), tmp_path / "bundle")


def edit_manifest(bundle_directory, change):
    manifest = json.loads((bundle_directory / MANIFEST).read_text())
    change(manifest)
    (bundle_directory / MANIFEST).write_text(json.dumps(manifest))


@pytest.mark.parametrize("name", [MANIFEST, *PARTS])
def test_a_cut_or_missing_file_is_named(bundle_directory, name):
    (bundle_directory / name).write_bytes((bundle_directory / name).read_bytes()[:-9])
    with pytest.raises(BundleError, match=f"damaged: {name}"):
        Monitor(bundle_directory)
    (bundle_directory / name).unlink()
    with pytest.raises(BundleError, match=name):
        Monitor(bundle_directory)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: (m.clear(), m.update(format=3)), "format 3 .* upgrade"),
        (lambda m: m.update(state_size=3), "shapes"),
        (lambda m: m["risks"].pop(), "shapes"),
        (lambda m: m["risks"][0].update(threshold=80), "threshold"),
        (lambda m: m["reading"]["steps"].append("future"), "newer"),
        (lambda m: m["reading"]["windows"].update(overlap=64), "overlap"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(bundle_directory, change, cause):
    edit_manifest(bundle_directory, change)
    with pytest.raises(BundleError, match=cause):
        Monitor(bundle_directory)


def test_a_missing_folder_is_not_a_bundle(tmp_path):
    with pytest.raises(BundleError, match="not a model bundle"):
        Monitor(tmp_path / "absent")
