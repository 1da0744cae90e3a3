from ..support.kept import begin, train  # noqa: F401
