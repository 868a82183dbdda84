"""msgpack messages over ZeroMQ, with CURVE keys. This is the default transport."""
