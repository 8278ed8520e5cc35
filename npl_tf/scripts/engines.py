"""Which of a model's two engines acts."""

from npl_tf.errors import InputError
from npl_tf.scripts.script import Script
from npl_tf.traces.assessment import Assessed, Assessment
from npl_tf.traces.spec import Spec

ENGINES = ("script", "network")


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
