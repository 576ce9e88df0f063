"""Compiled stand-ins for the torch operations that small networks spend their time on.

Each gives what the plain torch code beside its caller gives, forward and backward, and is used for
float32 tensors on a CPU. Set MARL_COMM_KERNELS=0 for plain torch everywhere.
"""
