"""The changes that advice tries. Each rewrites the recorded launch, and times it again."""
