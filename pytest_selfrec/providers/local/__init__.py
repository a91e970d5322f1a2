"""The ``local`` provider: transformers models, run and trained in one child process.

``provider``, ``process`` and ``wire`` serve the parent, and never import torch.
The other modules are the child's, which starts in ``child``.
"""

from pytest_selfrec.providers.local.provider import LocalProvider

__all__ = ["LocalProvider"]
