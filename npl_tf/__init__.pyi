# The public names. Type checkers read this file, and `lazy_loader` imports each on first use.
from .decoding.annotation import annotate, evaluate_traces
from .decoding.evaluation import evaluate_examples, evaluate_task
from .decoding.executor import Executor
from .decoding.greedy import solve
from .decoding.parsing import parse
from .errors import InputError, TrainingError
from .layers import Controller, GridEncoder, ObservationEncoder, StackCell
from .layers.features import find_markers
from .memory import BitLSTM, CharacterLSTM, MemoryNetwork, NeuralTuringMachine, NTMCell
from .model.npl import NPL
from .prior.style import style_of
from .runs.models import load
from .scripts.induction import induce
from .scripts.script import Script
from .serving import publish
from .tasks import Addition, Expression, NanoCraft, Requests, Task, check_task, make_splits
from .traces.assessment import Assessment
from .traces.authorship import is_model_labelled
from .traces.chrome import write_chrome_trace
from .traces.codec import Codec
from .traces.coverage import suggest
from .traces.files import read_traces, write_traces
from .traces.inference import infer_spec
from .traces.limits import Limits
from .traces.outcomes import Status
from .traces.outlines.applying import apply_outline
from .traces.outlines.writing import write_outline
from .traces.preparation import prepare
from .traces.recorder import Recorder
from .traces.renaming import rename_programs
from .traces.rlds import from_rlds
from .traces.spec import Field, Spec, Symbol
from .traces.tables.log import Log
from .traces.trace import RETURN, Action, Mark, Trace, call, op
from .training import DEFAULT, PAPER, Recipe

__version__: str

__all__ = [
    "DEFAULT",
    "NPL",
    "PAPER",
    "RETURN",
    "Action",
    "Addition",
    "Assessment",
    "BitLSTM",
    "CharacterLSTM",
    "Codec",
    "Controller",
    "Executor",
    "Expression",
    "Field",
    "GridEncoder",
    "InputError",
    "Limits",
    "Log",
    "Mark",
    "MemoryNetwork",
    "NTMCell",
    "NanoCraft",
    "NeuralTuringMachine",
    "ObservationEncoder",
    "Recipe",
    "Recorder",
    "Requests",
    "Script",
    "Spec",
    "StackCell",
    "Status",
    "Symbol",
    "Task",
    "Trace",
    "TrainingError",
    "annotate",
    "apply_outline",
    "call",
    "check_task",
    "evaluate_examples",
    "evaluate_task",
    "evaluate_traces",
    "find_markers",
    "from_rlds",
    "induce",
    "infer_spec",
    "is_model_labelled",
    "load",
    "make_splits",
    "op",
    "parse",
    "prepare",
    "publish",
    "read_traces",
    "rename_programs",
    "solve",
    "style_of",
    "suggest",
    "write_chrome_trace",
    "write_outline",
    "write_traces",
]
