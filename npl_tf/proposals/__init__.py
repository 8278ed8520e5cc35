"""Proposes call trees for traces of which none is annotated. Never imports TensorFlow."""

from npl_tf.proposals.proposal import Proposal, propose

__all__ = ["Proposal", "propose"]
