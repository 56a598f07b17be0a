import gc

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Each full collection of garbage would otherwise walk all of torch and pandas."""
    gc.freeze()
    gc.set_threshold(10_000)
