"""Running a trained model with exact stacks: greedy runs, replays and parsing."""
