"""Traces as indented text, in which a person adds and corrects calls."""
