"""The package installed in a separate virtual environment, without torch."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from erisk_distill.data.synthetic_corpus import load_sample_texts
from erisk_edge import Monitor
from erisk_edge.inference.bundle import Bundle
from harness import report_missing_tool

ROOT = Path(__file__).parents[2]
TEXTS = [*load_sample_texts(), "ya no.no quiero… cansad@ ⚰️ 10000 日本語 it's"]
# Python's own sockets only: the test of a namespace with no network covers native code.
MAIN_WITHOUT_NETWORK = """
import sys
def reject_network_use(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.gethostbyname"):
        raise SystemExit(f"network use: {event}")
sys.addaudithook(reject_network_use)
from erisk_edge.cli import main
main()
"""


def run_command(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, encoding="utf-8", **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a new repository, so that what git ignores is absent."""
    directory = tmp_path_factory.mktemp("repository")
    for name in run_command("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, directory / name)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-m", "t"],
    ):
        run_command("git", *command, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def wheel(repository):
    run_command(sys.executable, "-m", "build", "--wheel", "--no-isolation", repository)
    return next((repository / "dist").glob("*.whl"))


@pytest.fixture(scope="module", params=["wheel", "git"])
def bin_directory(request, repository, wheel, tmp_path_factory):
    directory = tmp_path_factory.mktemp("environment")
    run_command(sys.executable, "-m", "venv", "--without-pip", directory)
    source = wheel if request.param == "wheel" else f"git+{repository.as_uri()}"
    pins = [f"--constraint={ROOT}/constraints/runtime.txt", f"--build-constraint={ROOT}/constraints/development.txt"]
    run_command(
        sys.executable, "-m", "pip", "--python", directory / "bin/python", "install", "--no-compile", *pins, source
    )
    return directory / "bin"


@pytest.fixture
def process_options(tmp_path):
    return {"cwd": tmp_path, "env": {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}}


def test_the_model_in_the_wheel_is_at_most_8_mb(wheel):
    sizes = [
        item.file_size for item in zipfile.ZipFile(wheel).infolist() if item.filename.startswith("erisk_edge/model/")
    ]
    assert 1e6 < sum(sizes) <= 8e6


def test_the_wheel_has_the_whole_console(wheel):
    files = [path for path in (ROOT / "runtime/erisk_edge/server/console").rglob("*.*") if path.suffix != ".pyc"]
    names = {path.relative_to(ROOT / "runtime").as_posix() for path in files}
    assert "erisk_edge/server/console/static/index.html" in names
    assert names <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize("network", ["audit hook", "namespace"])
def test_score_matches_the_checkout_and_leaves_nothing_behind(bin_directory, process_options, tmp_path, network):
    namespace_prefix = ["unshare", "--map-root-user", "--net"] if network == "namespace" else []
    if namespace_prefix and (
        not shutil.which("unshare") or subprocess.run([*namespace_prefix, "true"], capture_output=True).returncode
    ):
        report_missing_tool("network isolation needs `unshare --map-root-user --net`")
    records = "".join(json.dumps({"subject": index % 7, "text": text}) + "\n" for index, text in enumerate(TEXTS))
    output = run_command(
        *namespace_prefix,
        bin_directory / "python",
        "-c",
        MAIN_WITHOUT_NETWORK,
        "score",
        "-",
        "--json",
        input=records,
        **process_options,
    )
    with Monitor() as monitor:  # on another major version of tokenizers
        for index, (line, text) in enumerate(zip(output.splitlines(), TEXTS, strict=True)):
            assert json.loads(line)["risks"] == pytest.approx(monitor.observe(index % 7, text).risks, abs=1e-5)
    assert list(tmp_path.iterdir()) == []


def test_serve_prints_a_curl_line_that_works(bin_directory, process_options, tmp_path):
    command = [bin_directory / "python", "-c", MAIN_WITHOUT_NETWORK, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **process_options) as server:
        try:
            line = next(line for line in server.stdout if line.lstrip().startswith("curl"))
            assessment = json.loads(run_command("sh", "-c", line, timeout=30, **process_options))
        finally:
            server.terminate()
    expected_risks = [risk.name for risk in Bundle.from_directory().manifest.risks]
    assert (assessment["messages_seen"], list(assessment["risks"])) == (1, expected_risks)
    assert all("erisk-edge" in path.relative_to(tmp_path).parts for path in tmp_path.rglob("*") if path.is_file())


def test_there_is_no_torch_and_training_names_its_extra(bin_directory, process_options):
    result = subprocess.run(
        [bin_directory / "erisk-edge", "train", "--help"], capture_output=True, text=True, **process_options
    )
    assert (result.returncode, '"train" extra' in result.stderr, "Traceback" in result.stderr) == (1, True, False)
    assert (
        run_command(bin_directory / "python", "-c", "import importlib.util as u; print(u.find_spec('torch'))")
        == "None\n"
    )


def test_the_readmes_python_prints_what_it_says(bin_directory, process_options):
    code, expected_output = re.search(
        r"```python\n(.*?)```\s+```text\n(.*?)```", (ROOT / "README.md").read_text(), re.S
    ).groups()
    assert run_command(bin_directory / "python", "-c", code, **process_options) == expected_output
