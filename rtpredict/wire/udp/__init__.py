"""Fixed-layout datagrams over UDP, for control systems that copy packed structs."""
