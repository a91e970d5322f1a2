from tests.support.hosted import connect, server

__all__ = ["connect", "server"]
