"""Loading, calling and fingerprinting the code that users write."""
