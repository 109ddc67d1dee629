"""The bite-proofs of the clients' adapters. Their servers are scripted, so they run anywhere."""
