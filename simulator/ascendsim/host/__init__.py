"""The caller's arrays: how they become GM, and how they are packed and compared."""
