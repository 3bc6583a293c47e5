"""Its work depends on the hash seed, on random numbers and on the clock."""
import random
import time

words = {f"k{random.randrange(500)}" for _ in range(2000)}
turns, end = 0, time.monotonic() + 0.001
while time.monotonic() < end:
    turns += 1
print(next(iter(words)), turns)
