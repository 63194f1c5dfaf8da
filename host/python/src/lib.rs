//! witgate for Python.
