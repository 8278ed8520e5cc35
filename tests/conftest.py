from npl_tf.cli.environment import configure_tensorflow

configure_tensorflow()

import hypothesis
import pytest
from helpers import README_TRAINING, npl, reset_logging, without_script
from loader_process import Loader

import npl_tf

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def usual_logging():
    reset_logging()


@pytest.fixture(scope="session")
def addition_run(tmp_path_factory):
    """The folder that the README's first `npl train` line writes, and that command's result."""
    folder = tmp_path_factory.mktemp("addition") / "run"
    return folder, npl(*README_TRAINING[:-1], folder, process=True)


@pytest.fixture(scope="session")
def adder(addition_run):
    return npl_tf.load(addition_run[0])


@pytest.fixture(scope="session")
def expression_run(tmp_path_factory):
    """The network alone, trained from the expression task's file, and the command's result."""
    folder = tmp_path_factory.mktemp("expression")
    assert npl("data", "expression", "--out", folder / "demos.jsonl.gz").status == 0
    with without_script():
        return folder / "run", npl("train", folder / "demos.jsonl.gz", "--out", folder / "run")


@pytest.fixture(scope="session")
def printer(expression_run):
    return npl_tf.load(expression_run[0])


@pytest.fixture(scope="session")
def expression_export(expression_run, tmp_path_factory):
    versions = tmp_path_factory.mktemp("models") / "expression"
    assert npl("export", expression_run[0], versions).status == 0
    return versions / "1"


@pytest.fixture(scope="session")
def nanocraft_run(tmp_path_factory):
    """The network alone, and the command's result."""
    folder = tmp_path_factory.mktemp("nanocraft") / "run"
    with without_script():
        return folder, npl("train", "nanocraft", "--traces", 64, "--annotated", 16, "--out", folder)


@pytest.fixture(scope="session")
def addition_export(addition_run, tmp_path_factory):
    versions = tmp_path_factory.mktemp("models") / "addition"
    assert npl("export", addition_run[0], versions)[:2] == (0, f"{versions / '1'}\n")
    return versions / "1"


@pytest.fixture(scope="session")
def loader():
    loader = Loader()
    with loader.process:
        yield loader


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a fully trained model go to one worker, so that it is trained once."""
    for item in items:
        for name in ("addition_run", "expression_run", "nanocraft_run"):
            if name in getattr(item, "fixturenames", ()):
                item.add_marker(pytest.mark.xdist_group(name))
                item.add_marker(pytest.mark.long)
