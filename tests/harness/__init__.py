"""Real servers on loopback, and stand-ins for the parts that cannot run in a test."""
