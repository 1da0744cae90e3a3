"""Videos with no recorder: tape every episode, choose a few, and film those by replay.

    any process:   hooks -> taping -> shortlist (a folder in the outbox)
    run's process: crew: director -> studio -> publish
    helper:        filming

Only taping and filming import numpy and gymnasium, so they are loaded late.
"""
