"""How often equal recipes are told apart, and unequal ones, by simulation."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from seed_simulation import World, simulate

WORLDS = {
    "equal, seeds alike": World(seeds=0),
    "equal, seeds differ as much as items": World(seeds=0.3),
    "equal, seeds differ more": World(seeds=1.5),
    "equal on average, not item by item": World(seeds=0.1, tastes=3),
    "one leads by three of the seeds' sd": World(seeds=0.3, lead=0.9),
}

if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("seeds: told apart / by one seed of each / the interval covers")
    for name, world in WORLDS.items():
        print(name)
        for counts in (2, 2), (3, 3), (4, 4), (5, 5), (2, 5):
            shares = " / ".join(f"{share:.1%}" for share in simulate(world, counts, runs))
            print(f"  {counts}: {shares}", flush=True)
