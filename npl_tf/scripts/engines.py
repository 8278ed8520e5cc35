"""What a model knows without its weights: its warnings, and which of its two engines acts."""

import logging

from npl_tf.errors import InputError
from npl_tf.scripts.script import Script
from npl_tf.traces.assessment import Assessment, warning_of
from npl_tf.traces.spec import Spec

ENGINES = ("script", "network")


class Assessed:
    """Gives each warning of its `assessment` once."""

    assessment: Assessment | None = None
    _warned = frozenset[str]()

    def warn_if_unreliable(self, *, acting: bool = True) -> None:
        """Logs why it should not be relied on, if there is a reason and it has not said so yet."""
        self._warn(warning_of(self.assessment, acting=acting))

    def _warn(self, warning: str | None) -> None:
        if warning and warning not in self._warned:
            self._warned |= {warning}
            logging.getLogger("npl_tf").warning("%s", warning)


class TwoEngines(Assessed):
    """A model that has a network, and may have a script that acts in its place."""

    spec: Spec
    script: Script | None

    def script_for(self, engine: str | None = None) -> Script | None:
        """The script if it is to act, or None for the network. By default any script acts."""
        if engine not in (None, *ENGINES):
            raise InputError(f"engine must be one of {ENGINES}, got {engine!r}")
        if engine == "script" and self.script is None:
            raise InputError('the model has no script; use the engine "network"')
        if engine == "network" and self.assessment and self.assessment.network:
            self._warn(Assessment(**self.assessment.network).warning)
        return None if engine == "network" else self.script
