"""Two devices and two workers train as one device does."""

import json
import shutil
import subprocess
import sys

import distributed_runs
import numpy as np
import pytest
from distributed_runs import train
from helpers import npl

import npl_tf
from npl_tf import RETURN, Trace, call, op

# Workers listen on every interface, so they run where there is only a loopback.
ISOLATED = ["unshare", "--map-root-user", "--net"]

pytestmark = pytest.mark.xdist_group("distribute")


def run(*words, prefix=()):
    command = [*prefix, sys.executable, distributed_runs.__file__, *words]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def weights(folder):
    return np.concatenate([weight.ravel() for weight in npl_tf.load(folder).get_weights()])


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The folder of a small trace file, and the status and weights that one device gets."""
    folder, traces = tmp_path_factory.mktemp("distribute"), []
    for count in range(1, 8):
        actions = [call("WALK"), *[op("STEP")] * count, RETURN, op("STOP"), RETURN]
        trace = Trace(actions, [{"left": count - i} for i in range(count + 2)], annotated=True)
        traces.append(trace if count < 3 else trace.flat())
    # It contradicts the first trace, so no script spares the run its lattice and its parses.
    traces.append(Trace([op("STOP"), RETURN], [{"left": 1}, {"left": 0}]))
    npl_tf.write_traces(folder / "demos.jsonl", traces)
    result = npl(*train(folder, folder / "one"))
    history = json.loads((folder / "one/run.json").read_text())["history"]
    assert {"lattice", "harden"} <= {entry["phase"] for entry in history}
    return folder, result.status, weights(folder / "one")


def test_plain_fit_on_two_devices_clips_and_averages_as_on_one():
    two, one = run("plain_fit")
    assert np.abs(one["moves"]).max() > 0.01
    for key in ("loss", "moves"):
        np.testing.assert_allclose(two[key], one[key], rtol=1e-4, atol=1e-6)


def test_the_command_on_two_devices(alone, tmp_path):
    folder, status, expected = alone
    assert npl(*train(folder, tmp_path), "--devices", 2, process=True).status == status
    np.testing.assert_allclose(weights(tmp_path), expected, atol=1e-3)


def test_a_cluster_resumes_after_a_worker_is_killed_and_only_its_chief_writes(alone):
    if not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*ISOLATED, "true"]):
        pytest.skip("needs a network namespace, from `unshare` and `ip`")
    folder, status, expected = alone
    (last_words, stopped), *restarted = run("killed_cluster", folder, prefix=ISOLATED)
    assert stopped == 1
    assert last_words.endswith("start them all again to resume\n")
    for messages, ending in restarted:
        assert "resuming after" in messages
        assert ending == status
    assert not (folder / "worker1").exists()
    np.testing.assert_allclose(weights(folder / "worker0"), expected, atol=1e-3)
