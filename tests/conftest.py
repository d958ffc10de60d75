"""Settings for the whole test suite."""

from hypothesis import settings

# The same examples on every run, however slow the machine.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
