"""How a clip, from any process, gets into the outbox of the right run."""
