"""The descriptions of the columns of a derivative's tables."""

from ...study._schema import TRIAL_SCHEMA

_TIME_COLUMNS = {
    "onset": "Time of the trial's stimulus from the start of its recording.",
    "duration": "Length of the event.",
    "feedback_onset": "Time of the feedback from the start of the recording.",
    "time": "Centre of the window, from the event that the epochs are locked to.",
    "train_time": "Centre of the window that the filter was trained in.",
    "test_time": "Centre of the window that the filter was tested in.",
    "peak_time": "Centre of the window with the highest Az in the component's range.",
    "start": "First window of a cluster.",
    "stop": "Last window of a cluster.",
}
_OTHER_COLUMNS = {
    "session_number": "The session's position in the design, such as its day.",
    "group": "The subject's level of the between-subject factor.",
    "excluded": "Why the trial is left out of all results; n/a if it is not.",
    "response_time_dropped": "Why the logged response time is treated as missing.",
    "stimulus_dropped": "Why the trial has no stimulus-locked epoch; n/a if it has.",
    "response_dropped": "Why the trial has no response-locked epoch; n/a if it has.",
    "feedback_dropped": "Why the trial has no feedback-locked epoch; n/a if it has.",
    "checksum": "Hash of segments of the run's samples.",
    "problem": "Why the run's signal is not analysed: wrong unit, or duplicate.",
    "az": "Area under the ROC curve of held-out amplitudes.",
    "az_sem": "Standard error of Az across subjects.",
    "threshold": "Az that one window must exceed to be significant at p = 0.01.",
    "threshold_corrected": "The same, corrected for all windows by their maximum.",
    "chance": "Mean Az of the shuffled labels.",
    "p": "p-value.",
    "p_corrected": "p-value after the correction that the table or the row names.",
    "factor": "Whether the sets of trials are sessions or conditions.",
    "train": "Set of trials that the filter was trained on.",
    "test": "Set of trials that the filter was tested on.",
    "component": "Name of a time range.",
    "peak_az": "Highest Az in the component's range.",
    "on_edge": "The peak lies on the first or last window of the range.",
    "below_threshold": "The peak is not significant at p = 0.01.",
    "leak": "The session is significant before the stimulus, after correction.",
    "quartile": "Quartile of the unsigned prediction error within the session.",
    "quartile_amplitude": "Held-out output of the filter for quartile 4 against 1.",
    "outcome_amplitude": "Held-out output of the filter for error against correct.",
    "kind": "Model.",
    "parameter": "Name of the parameter.",
    "estimate": "Estimate.",
    "se": "Standard error of the estimate.",
    "lower": "Lower limit of the 95% interval.",
    "upper": "Upper limit of the 95% interval.",
    "identified": "The data determine the parameter.",
    "converged": "The optimiser converged.",
    "log_likelihood": "Log-likelihood of the fit.",
    "log_evidence": "Laplace approximation of the log model evidence.",
    "aic": "Akaike's information criterion.",
    "bic": "Bayesian information criterion.",
    "p_positive": "The model's probability of choosing the positive category.",
    "dv": "The model's decision variable.",
    "ev": "The model's expected value of the outcome.",
    "delta": "The model's prediction error: reward minus expected value.",
    "weight": "The model's weight on the evidence.",
    "signal_positive": "Signal weight of the positive category.",
    "signal_negative": "Signal weight of the negative category.",
    "noise_positive": "Noise weight of the positive category.",
    "noise_negative": "Noise weight of the negative category.",
    "models": "The set of models that were compared.",
    "alpha": "Dirichlet count of the model.",
    "frequency": "Expected share of subjects whom the model describes best.",
    "exceedance": "Probability that the model is the most frequent.",
    "protected_exceedance": "Exceedance, allowing that all may be equally frequent.",
    "bor": "Probability that all the models are equally frequent.",
    "analysis": "Name of the analysis.",
    "term": "What was estimated or tested.",
    "statistic": "Value of the test statistic.",
    "statistic_name": "Which statistic: chi2, t, z, F, or cluster mass.",
    "df": "Degrees of freedom; for F, of the numerator.",
    "df2": "Degrees of freedom of the denominator of F.",
    "effect_size": "Cohen's d for a t-test, partial eta squared for F.",
    "n_subjects": "Number of subjects that contribute.",
    "hypothesis": "What the finding is about.",
    "conclusion": "supported, or inconclusive.",
    "unit": "Unit of the estimate and its interval.",
    "p_adjusted": "The p-value that the conclusion rests on.",
    "reason": "Why the finding is inconclusive, or why the channel is bad.",
    "sentence": "The finding as the report words it.",
    "missing": "The subjects and sessions that do not contribute, with the reason.",
    "note": "What a reader of this row should know.",
}


def describe_column(
    name: str, default: str = "Carried over from the trial table."
) -> dict[str, str]:
    """Return a column's sidecar entry."""
    if name in _TIME_COLUMNS:
        return {"Description": _TIME_COLUMNS[name], "Units": "s"}
    if column := TRIAL_SCHEMA.get(name):
        units = {"Units": column.unit} if column.unit else {}
        return {"Description": f"{column.description}.", **units}
    return {"Description": _OTHER_COLUMNS.get(name, default)}
