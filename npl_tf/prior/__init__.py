"""The parser's prior: what the annotated traces say about the shape of call trees."""
