"""Replacing files, and showing users' text."""

import gzip
import os

from npl_tf.files.lines import write_lines
from npl_tf.files.text import printable


def test_a_replaced_file_keeps_its_mode_and_its_links(tmp_path):
    file, link = tmp_path / "private", tmp_path / "link"
    file.write_text("old")
    file.chmod(0o640)
    link.symlink_to(file)
    write_lines(link, [b"new"])
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o640)
    assert link.is_symlink()


def test_a_gzip_header_names_the_file_itself(tmp_path):
    write_lines(tmp_path / "a.jsonl.gz", [b"text"])
    content = (tmp_path / "a.jsonl.gz").read_bytes()
    assert (content[10:18], gzip.decompress(content)) == (b"a.jsonl\0", b"text")


def test_writing_to_stdout_keeps_what_is_there(capfd):
    os.write(1, b"first ")
    write_lines("/dev/stdout", [b"second"])
    assert capfd.readouterr().out == "first second"


def test_ordinary_text_is_shown_and_controls_are_not():
    ordinary = "\u0645\u06cc\u200c\u0631\u0648\u0645 山田\u3000太郎"
    assert printable(ordinary) == ordinary
    assert printable("\x1b[2J\n\u202e\ud800") == r"\x1b[2J\n\u202e\ud800"
