"""The parts that a team of networks is built from."""
