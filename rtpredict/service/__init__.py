"""The real-time loop of each transport, with the start-up and reporting that they share."""
