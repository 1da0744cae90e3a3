"""How the episodes of Ray's workers reach the driver."""
