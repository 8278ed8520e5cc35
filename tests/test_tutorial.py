"""docs/tutorial.md, run in order. Its commands and its code print what the page shows."""

import re
import shlex
import sys

from helpers import ROOT, npl

# Code and the output that follows it, if any, or a command and its output.
PIECE = re.compile(
    r"```python\n(?P<code>.*?)```\n(?:\n```text\n(?P<printed>.*?)```)?"
    r"|```console\n\$ npl (?P<command>.*?)\n(?P<out>.*?)```",
    re.DOTALL,
)
PROPOSALS = "warning: the model's calls are proposals"


def test_the_tutorial_shows_its_real_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    page, variables, shown, found = (ROOT / "docs/tutorial.md").read_text("utf-8"), {}, [], []
    for piece in PIECE.finditer(page):
        shown.append(piece["printed"] or piece["out"] or "")
        if piece["code"]:
            exec(piece["code"], variables)
            found.append(capsys.readouterr().out)
        else:
            result = npl(*shlex.split(piece["command"]))
            assert result.status == 0, result.err
            assert "warning" not in result.err.replace(PROPOSALS, "")
            found.append(result.out)
    del sys.modules["policy"]
    assert len(found) == page.count("```python") + page.count("```console")
    assert found == shown
