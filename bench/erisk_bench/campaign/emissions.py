"""The `emissions` object of a MentalRiskES submission."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from erisk_edge.errors import InputError

RUNNING_TOTALS = ("duration", "emissions", "cpu_energy", "gpu_energy", "ram_energy", "energy_consumed")
HARDWARE_DEFAULTS = {"cpu_count": 0, "gpu_count": 0, "cpu_model": "", "gpu_model": "", "ram_total_size": 0.0}
COUNTRY_KEY = "country_iso_code"

Emissions = dict[str, Any]


class Meter:
    def __init__(self, country: str) -> None:
        from codecarbon import OfflineEmissionsTracker
        from codecarbon.input import DataSource

        self._country = country.upper()
        if self._country not in DataSource().get_global_energy_mix_data():
            raise InputError(f"unknown country {country!r}: expected a three-letter ISO code, such as ESP")
        logging.getLogger("codecarbon").setLevel(logging.ERROR)  # it logs before it applies log_level
        # Explicit values, so that an unrelated .codecarbon.config cannot enable file output or network calls.
        self._tracker = OfflineEmissionsTracker(
            country_iso_code=self._country,
            output_methods=[],
            output_dir=".",
            live_output_file=None,
            emissions_endpoint=None,
            electricitymaps_api_token="",
            use_national_grid_eso_api=False,
            allow_multiple_runs=True,
            tracking_mode="process",
            log_level="error",
        )

    @contextmanager
    def accumulate_cost(self, totals: Emissions) -> Iterator[None]:
        """Add the cost of the block to `totals`. The scorer takes differences of consecutive submissions."""
        self._tracker.start_task()
        try:
            yield
        finally:
            cost = self._tracker.stop_task()
        totals |= {key: totals.get(key, 0.0) + float(getattr(cost, key)) for key in RUNNING_TOTALS}
        totals |= {key: getattr(cost, key) or default for key, default in HARDWARE_DEFAULTS.items()}
        totals[COUNTRY_KEY] = self._country
