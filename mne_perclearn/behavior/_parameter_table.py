"""The table of parameter estimates that all behavioural models return."""

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted


class ParameterTableMixin:
    """Provide ``to_data_frame`` from the fitted dictionaries of parameters."""

    params_: dict[str, float]
    standard_errors_: dict[str, float]
    intervals_: dict[str, list[float]]
    params_identified_: dict[str, bool]

    def to_data_frame(self) -> pd.DataFrame:
        """Return the parameters as a table.

        Returns
        -------
        table : DataFrame
            A row per ``parameter``, with ``estimate``, ``se``, the interval's limits
            ``lower`` and ``upper``, and whether the parameter is ``identified``.
        """
        check_is_fitted(self, "params_")
        return pd.DataFrame(
            dict(
                parameter=name,
                estimate=self.params_.get(name, np.nan),
                se=self.standard_errors_[name],
                lower=lower,
                upper=upper,
                identified=self.params_identified_[name],
            )
            for name, (lower, upper) in self.intervals_.items()
        )
