"""Reading and writing users' files, and showing their text, safely."""
