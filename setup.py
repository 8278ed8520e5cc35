"""Packaging. BUILD.md says how to install, test and build."""

import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
VERSION = re.findall('__version__ = "(.+)"', (ROOT / "npl_tf/__init__.py").read_text("utf-8"))[0]

setup(
    name="npl_tf",
    version=VERSION,
    description="Learn hierarchical programs from demonstrations with Neural Program Lattices",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=find_packages(include=["npl_tf*", "tfds_builders*"]),
    package_data={"npl_tf": ["py.typed", "*.pyi"]},
    install_requires=[
        "absl-py>=2.1",
        "filelock>=3.12",
        "importlib_resources",  # tensorflow-datasets needs it, and does not say so
        "keras>=3.16,<4",
        "lazy_loader>=0.4",
        "matplotlib>=3.8",
        "numpy>=2",
        "pyarrow>=18",
        "python-dateutil>=2.9",
        "tensorflow>=2.22,<2.23",
        "tensorflow-datasets>=4.9.10,<5",
        "tensorflow-serving-api>=2.21,<3",  # the format of warm-up requests
        "tqdm>=4.66",
        "wrapt>=1.14",
    ],
    extras_require={
        "babyai": ["minigrid>=3.4"],
        "benchmark": ["python-crfsuite>=0.9"],
        "gpu": ["tensorflow[and-cuda]"],
        "test": [
            "hypothesis>=6.100",
            "jax>=0.10,<0.11",
            "minigrid>=3.4",
            "pytest>=8",
            "pytest-xdist>=3.5",
        ],
        "lint": ["import-linter>=2.5,<3", "mypy>=2.5,<3", "ruff>=0.17,<0.18"],
    },
    entry_points={"console_scripts": ["npl = npl_tf.cli:main"]},
)
