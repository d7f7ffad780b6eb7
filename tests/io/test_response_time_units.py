"""Missing-value codes do not decide the unit of the response times."""

import tomllib

import numpy as np
import pytest

from mne_perclearn import InputError
from mne_perclearn.io import draft_study


@pytest.mark.parametrize("code", [9999, 8888])
def test_seconds_with_mostly_missing_value_codes(lab, code):
    log = lab.make_trials().rename(columns={"response_time": "rt"})
    log.loc[10:, "rt"] = code
    lab.write_file("S1.csv", log)
    draft = draft_study(lab.source)
    assert tomllib.loads(draft)["columns"]["response_time"] == "rt"
    np.testing.assert_array_equal(
        lab.convert_and_read(base=draft)["response_time"], log["rt"]
    )


def test_milliseconds_with_mostly_missing_value_codes(read_external_trials, lab):
    log = lab.make_trials()
    log["response_time"] = (1000 * log["response_time"]).mask(log.index >= 10, -3)
    with pytest.raises(InputError, match="milliseconds"):
        read_external_trials(log)


@pytest.mark.parametrize("index", [0, 5, 10, 15])
def test_a_missing_value_code_does_not_contradict_the_markers(lab, index):
    log = lab.make_trials()
    lab.write_recording("S01_d1", lab.make_markers(log))
    log.loc[index, "response_time"] = 9999
    lab.write_file("S01_d1.csv", log.drop(columns="onset"))
    np.testing.assert_allclose(lab.convert_and_read()["onset"], log["onset"])
