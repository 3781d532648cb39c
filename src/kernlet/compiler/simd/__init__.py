"""Schedules for processors with vector registers. They read a Target's description, never its name.

A *panel* is a strip of columns a few vectors wide, a *tile* is the rows of a panel that fit in registers, and
a *unit* is the piece of a launch that one thread claims.
"""
