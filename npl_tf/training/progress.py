"""Everything that a run needs to go on from where it was, and the file that keeps it."""

import dataclasses
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from npl_tf.errors import InputError
from npl_tf.files.writing import replacing

FORMAT_VERSION = 1

_ARRAY_LISTS = ("variables", "best_weights", "trees")


@dataclasses.dataclass
class Progress:
    fingerprint: str  # of the run's data and settings
    epoch: int = 0  # epochs done
    finished: bool = False
    limits: dict[str, Any] | None = None
    variables: list[np.ndarray] = dataclasses.field(default_factory=list)  # with the optimizer's
    best_weights: list[np.ndarray] = dataclasses.field(default_factory=list)
    best_detail: bool = True  # the grid encoder's `detail` under which those were scored
    best_score: float = -1.0
    failing: list[int] = dataclasses.field(default_factory=list)  # indices of traces
    chosen: list[int] = dataclasses.field(default_factory=list)  # the indices of `trees`' traces
    trees: list[np.ndarray] = dataclasses.field(default_factory=list)
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # one entry an epoch

    def save(self, path: Path) -> None:
        plain = {key: value for key, value in vars(self).items() if key not in _ARRAY_LISTS}
        arrays: dict[str, Any] = {}
        for key in _ARRAY_LISTS[:2]:
            arrays |= {f"{key}_{index}": array for index, array in enumerate(getattr(self, key))}
        arrays["tree_ends"] = np.cumsum([len(tree) for tree in self.trees], dtype=np.int64)
        arrays["tree_steps"] = np.concatenate(self.trees) if self.trees else np.zeros(0)
        header = {"format_version": FORMAT_VERSION, "progress": plain}
        with replacing(path) as temporary:
            np.savez(temporary, header=np.bytes_(json.dumps(header)), **arrays)

    @classmethod
    def of(cls, data: bytes, path: Path, fingerprint: str) -> Progress:
        """Reads the contents of the checkpoint `path`."""
        remedy = "delete it to start again"
        try:
            arrays = dict(np.load(io.BytesIO(data)))
            header = json.loads(arrays["header"].item())
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(f"the checkpoint {path} is damaged; {remedy}") from error
        if header["format_version"] != FORMAT_VERSION:
            raise InputError(f"the checkpoint {path} is from a newer npl_tf; upgrade, or {remedy}")
        if header["progress"]["fingerprint"] != fingerprint:
            raise InputError(
                f"the checkpoint {path} is of a run with other data or settings; "
                f"repeat that run's command to resume it, or {remedy}"
            )
        lists: dict[str, Any] = {
            key: [array for name, array in arrays.items() if name.startswith(key)]
            for key in _ARRAY_LISTS[:2]
        }
        trees = np.split(arrays["tree_steps"], arrays["tree_ends"])[:-1]
        return cls(**header["progress"], **lists, trees=trees)
