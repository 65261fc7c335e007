"""Builds each peer once, in a subprocess, and caches it with its AUC."""

import hashlib
import json
import subprocess
import sys
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from erisk_edge import EriskError

from ..processes import build_environment
from ..quality import compute_ideation_auc, load_fitting_examples
from . import PEERS, Peer
from .linear import HEAD, Classifier

_METADATA_FILE = "facts.json"  # written last, so it marks a finished build


def _select_precision(peer: Peer) -> AbstractContextManager[object]:
    """Use bf16, if the CPU supports it, for the texts that PyTorch encodes in a build. Timing uses fp32."""
    if peer.kind not in ("pipeline", "static"):
        return nullcontext()
    import torch

    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


def build_peer(peer: Peer, directory: Path, data: Path | None) -> None:
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, StratifiedKFold

    texts, labels = zip(*load_fitting_examples(data, subsample=peer.is_transformer), strict=True)
    with _select_precision(peer):
        peer.module.build_files(peer.source, directory, texts)
        features = peer.module.Features(directory)
        folds, grid = StratifiedKFold(3, shuffle=True, random_state=0), {"alpha": [100, 10, 1, 0.1]}
        search = GridSearchCV(LogisticRegression(max_iter=1000), grid, scoring="roc_auc", cv=folds)
        head = search.fit(features(texts), labels).best_estimator_
        np.savez(directory / HEAD, weights=head.coef_[0].astype(np.float32), bias=head.intercept_.astype(np.float32))
        classifier = Classifier(features, directory)
        auc = data and compute_ideation_auc(lambda texts: classifier.predict_probabilities(features(texts)), data)
    (directory / _METADATA_FILE).write_text(json.dumps({"auc": auc}))


def get_peer_directory(name: str, cache: Path, data: Path | None) -> Path:
    peer = PEERS[name]
    recipe = json.dumps([peer.label, peer.source, load_fitting_examples(data, subsample=peer.is_transformer)])
    return cache / "peers" / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"


def load_or_build_peer(name: str, cache: Path, data: Path | None, python: str) -> tuple[Path, float | None]:
    """Return the peer's directory and AUC. `python` must have the peers extra."""
    directory = get_peer_directory(name, cache, data)
    if not (directory / _METADATA_FILE).exists():
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        directory.mkdir(parents=True, exist_ok=True)
        print(f"Building {name}, once", file=sys.stderr)
        command = [python, "-P", "-m", __name__, name, str(directory), *([str(data)] if data else [])]
        if subprocess.run(
            command, env=build_environment() | {"TRANSFORMERS_VERBOSITY": "error"}, stdout=sys.__stderr__
        ).returncode:
            raise EriskError(f"the peer {name} could not be built: the cause is above")
    return directory, json.loads((directory / _METADATA_FILE).read_text())["auc"]


if __name__ == "__main__":
    if missing := [name for name in ("onnx", "torch", "transformers") if not find_spec(name)]:
        sys.exit(f'{missing[0]} is missing: install the "peers" extra, with pip install ".[peers]" in the checkout')
    build_peer(PEERS[sys.argv[1]], Path(sys.argv[2]), Path(sys.argv[3]) if sys.argv[3:] else None)
