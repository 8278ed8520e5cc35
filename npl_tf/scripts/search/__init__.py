"""Finds the shortest script for some call trees. Lengths are in bits, as in a code for scripts."""
