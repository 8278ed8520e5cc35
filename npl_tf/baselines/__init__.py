"""What NPL is compared with. The CTC + StackRNN objective is `NPL(..., lattice="ctc")`."""

from npl_tf.baselines.policies import annotated_only, without_calls
from npl_tf.baselines.sequence_lstm import SequenceLSTM
from npl_tf.baselines.sequences import Tokens, s2s_easy, seq2seq

__all__ = ["SequenceLSTM", "Tokens", "annotated_only", "s2s_easy", "seq2seq", "without_calls"]
