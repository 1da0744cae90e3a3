"""How other processes learn where the outbox is, and how the end of a run reaches them."""
