from ..support.clocks import clock  # noqa: F401
from ..support.kept import begin, train  # noqa: F401
