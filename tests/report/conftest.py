from tests.monitor.rigs import browser, page  # noqa: F401
