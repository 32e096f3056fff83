"""What tools exist, and who may see them. Nothing here does I/O on a call's behalf.

A **definition** is a tool as its server describes it.
A **listing** is the definitions of one server.
A **contract** is a definition with the operator's settings laid over it, under its name, `server__tool`.
A **catalog** is the contracts of one tenant.
A **principal** is who is calling; its **visibility** says whether it may see a contract, and why.
"""

from catalog.contract import Contract
from catalog.principal import Principal

__all__ = ["Contract", "Principal"]
