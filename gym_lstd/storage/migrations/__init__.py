"""All that only files of earlier format versions need.

`steps` rewrites their records as today's. The other modules hold classes that nothing creates any more, and
are imported only by way of the table of kinds.
"""

from gym_lstd.storage.migrations.steps import upgraded

__all__ = ["upgraded"]
