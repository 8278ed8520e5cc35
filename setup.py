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
    python_requires=">=3.14",  # TensorFlow has no build for 3.15 yet
    packages=find_packages(include=["npl_tf*", "tfds_builders*"]),
    package_data={"npl_tf": ["py.typed", "*.pyi"]},
    install_requires=[
        "absl-py>=2.5",
        "filelock>=4.7",
        "importlib_resources",  # tensorflow-datasets needs it, and does not say so
        "keras>=3.16,<4",
        "lazy_loader>=0.6",
        "matplotlib>=3.11",
        "numpy>=2.5,<2.6",  # TensorFlow 2.22 fails to import with 2.6
        "pyarrow>=27",
        "python-dateutil>=4",
        "tensorflow>=2.22,<2.23",
        "tensorflow-datasets>=4.9.10,<5",
        "tensorflow-serving-api>=2.22,<3",  # the format of warm-up requests
        "tqdm>=4.70",
        "wrapt>=2.5",
    ],
    extras_require={
        "babyai": ["minigrid>=3.4"],
        "benchmark": ["python-crfsuite>=0.9"],
        "gpu": ["tensorflow[and-cuda]"],
        "test": [
            "hypothesis>=6.179",
            "jax>=0.12,<0.13",
            "minigrid>=3.4",
            "pytest>=9.2",
            "pytest-xdist>=3.9",
            "scipy>=1.18",  # Keras's JAX backend needs it, and a test starts that
        ],
        "lint": ["import-linter>=2.18,<3", "mypy>=2.5,<3", "ruff>=0.17,<0.18"],
    },
    entry_points={"console_scripts": ["npl = npl_tf.cli:main"]},
)
