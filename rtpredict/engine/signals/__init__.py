"""From the samples of a frame to checked signals, features and the arming."""
