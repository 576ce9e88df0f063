"""A channel at work: sending, who hears whom, and the faults on the way."""
